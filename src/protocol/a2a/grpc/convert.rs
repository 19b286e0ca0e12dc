//! Protobuf messages to their ProtoJSON form, and back.

use a2a_pb::protojson as pb;
use bytes::{Buf, Bytes};
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::a2a::Method;
use crate::task::{Failure, Json, Kind, ToJson, Writer};

/// Protobuf holds a JSON number as a double, which is exact for integers below this.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A field of two bytes can take over a hundred once it is decoded.
const MAX_FIELDS: usize = 500_000;

pub(super) type Decode = fn(Bytes) -> Result<Bytes, Failure>;
pub(super) type Encode = fn(&mut Writer, Writer) -> Result<(), Failure>;

pub(super) fn codec(method: Method) -> (Decode, Encode) {
    type Config = pb::TaskPushNotificationConfig;
    match method {
        Method::Send => (decode::<pb::SendMessageRequest>, encode::<pb::SendMessageResponse>),
        Method::Stream => (decode::<pb::SendMessageRequest>, encode::<pb::StreamResponse>),
        Method::Get => (decode::<pb::GetTaskRequest>, encode::<pb::Task>),
        Method::List => (decode::<pb::ListTasksRequest>, encode::<pb::ListTasksResponse>),
        Method::Cancel => (decode::<pb::CancelTaskRequest>, encode::<pb::Task>),
        Method::Subscribe => (decode::<pb::SubscribeToTaskRequest>, encode::<pb::StreamResponse>),
        Method::SetWebhook => (decode::<Config>, encode::<Config>),
        Method::GetWebhook => {
            (decode::<pb::GetTaskPushNotificationConfigRequest>, encode::<Config>)
        }
        Method::ListWebhooks => (
            decode::<pb::ListTaskPushNotificationConfigsRequest>,
            encode::<pb::ListTaskPushNotificationConfigsResponse>,
        ),
        Method::DeleteWebhook => {
            (decode::<pb::DeleteTaskPushNotificationConfigRequest>, |out, _| frame(out, &()))
        }
        Method::ExtendedCard => {
            (decode::<pb::GetExtendedAgentCardRequest>, encode::<pb::AgentCard>)
        }
    }
}

pub(in crate::protocol) fn decode<M: Message + Default + Serialize>(
    message: Bytes,
) -> Result<Bytes, Failure> {
    let mut json = Vec::with_capacity(message.len() + 128);
    let mut writer = serde_json::Serializer::with_formatter(&mut json, WholeNumbers);
    // Each field has a key and a value, or a length in place of the value.
    let mut message = Rationed { bytes: message, reads: MAX_FIELDS * 2 };
    let decoded = M::decode(&mut message);
    if message.reads == 0 {
        return Err(unreadable("it has too many fields for gRPC; send it as JSON"));
    }
    decoded.map_err(unreadable)?.serialize(&mut writer).map_err(unreadable)?;
    Ok(json.into())
}

pub(super) fn unreadable(error: impl std::fmt::Display) -> Failure {
    Failure::invalid_request(format!("the message cannot be read: {error}"))
}

/// Bytes that end early, once they have been read in too many pieces.
struct Rationed {
    bytes: Bytes,
    reads: usize,
}

impl Buf for Rationed {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        // prost reads the last ten bytes one at a time, without asking again how many are left.
        const TAIL: usize = 10;
        self.bytes.advance(count);
        self.reads = self.reads.saturating_sub(1);
        if self.reads == 0 && self.bytes.len() > TAIL {
            self.bytes.clear();
        }
    }
}

/// The caller's 42 arrives as a double, and an agent that wants an integer may refuse 42.0.
struct WholeNumbers;

impl serde_json::ser::Formatter for WholeNumbers {
    fn write_f64<W: ?Sized + std::io::Write>(
        &mut self,
        out: &mut W,
        number: f64,
    ) -> std::io::Result<()> {
        match number.fract() == 0.0 && number.abs() < EXACT_INTEGERS {
            true => self.write_i64(out, number as i64),
            false => serde_json::ser::CompactFormatter.write_f64(out, number),
        }
    }
}

pub(in crate::protocol) fn encode<M: Message + DeserializeOwned>(
    out: &mut Writer,
    json: Writer,
) -> Result<(), Failure> {
    let json = Json::parse_own(json.into_bytes())?;
    let message: M = serde_json::from_slice(&ForProtobuf(json).to_bytes())
        .map_err(|error| Failure::internal(format!("the reply does not fit gRPC: {error}")))?;
    frame(out, &message)
}

fn frame(out: &mut Writer, message: &impl Message) -> Result<(), Failure> {
    let message = Bytes::from(message.encode_to_vec());
    let length = u32::try_from(message.len())
        .map_err(|_| Failure::internal("the reply is too large for gRPC"))?;
    out.raw(&[0]);
    out.raw(&length.to_be_bytes());
    out.shared(&message, 0..message.len());
    Ok(())
}

/// JSON without what protobuf cannot hold. An integer that a double would round keeps its digits
/// in a string, as ProtoJSON does with its own, and half a surrogate pair is replaced.
struct ForProtobuf(Json);

impl ToJson for ForProtobuf {
    fn write(&self, out: &mut Writer) {
        let json = &self.0;
        match json.kind() {
            Kind::Object => out.object(|members| {
                json.entries().for_each(|(key, value)| members.entry(&key, &Self(value)));
            }),
            Kind::List => out.list(json.items(), |out, item| Self(item).write(out)),
            Kind::Text
                if has_surrogates(json.source())
                    && let Some(text) = json.as_str() =>
            {
                text.write(out)
            }
            Kind::Number
                if let Some(digits) = json.as_id()
                    && !fits_a_double(&digits) =>
            {
                digits.write(out)
            }
            _ => json.write(out),
        }
    }
}

fn has_surrogates(text: &[u8]) -> bool {
    [br"\ud", br"\uD"].iter().any(|start| memchr::memmem::find(text, *start).is_some())
}

fn fits_a_double(digits: &str) -> bool {
    let limit = if digits.contains(['.', 'e', 'E']) { f64::INFINITY } else { EXACT_INTEGERS };
    digits.parse::<f64>().is_ok_and(|number| number.abs() < limit)
}
