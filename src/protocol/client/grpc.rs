//! gRPC messages as JSON, for a person to write and to read.

use a2a_pb::protojson as pb;
use bytes::{Buf, Bytes, BytesMut};
use http::Request;
use http::header::CONTENT_TYPE;

use crate::protocol::a2a::grpc::convert::{decode, encode};
use crate::task::Writer;

/// Gives the messages of one direction of a call as JSON.
pub struct Messages {
    decode: fn(Bytes) -> Result<Bytes, crate::task::Failure>,
    buffer: BytesMut,
}

impl Messages {
    /// Of the request and of the reply, for a call that runs or reads a task.
    pub fn of(path: &str) -> Option<[Self; 2]> {
        let sending = decode::<pb::SendMessageRequest>;
        let both: [fn(_) -> _; 2] = match path.rsplit('/').next()? {
            "SendMessage" => [sending, decode::<pb::SendMessageResponse>],
            "SendStreamingMessage" => [sending, decode::<pb::StreamResponse>],
            "SubscribeToTask" => {
                [decode::<pb::SubscribeToTaskRequest>, decode::<pb::StreamResponse>]
            }
            "GetTask" => [decode::<pb::GetTaskRequest>, decode::<pb::Task>],
            "CancelTask" => [decode::<pb::CancelTaskRequest>, decode::<pb::Task>],
            _ => return None,
        };
        Some(both.map(|decode| Self { decode, buffer: BytesMut::new() }))
    }

    /// The messages that this chunk completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Bytes> {
        self.buffer.extend_from_slice(chunk);
        std::iter::from_fn(|| {
            let length = self.buffer.get(1..5)?.get_u32() as usize;
            let framed =
                (self.buffer.len() - 5 >= length).then(|| self.buffer.split_to(5 + length));
            let json = (self.decode)(framed?.freeze().slice(5..));
            Some(json.unwrap_or_else(|failure| failure.message.into()))
        })
        .collect()
    }
}

pub(super) fn request(params: Writer) -> Result<Request<Bytes>, http::Error> {
    let mut out = Writer::default();
    // What does not fit leaves the body empty, which the server refuses.
    let _ = encode::<pb::SendMessageRequest>(&mut out, params);
    Request::post("/lf.a2a.v1.A2AService/SendStreamingMessage")
        .header(CONTENT_TYPE, "application/grpc")
        .body(out.into_bytes())
}
