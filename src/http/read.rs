use std::io;
use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, poll};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{BoxError, Budget, Exhausted};

/// A body up to this size is copied, so that it does not keep the connection's buffer alive.
const SMALL: usize = 2048;

#[derive(Clone, Debug)]
pub struct Limits {
    /// The largest body, after decompression.
    pub body: usize,
    pub budget: Budget,
    /// The longest silence.
    pub idle: Option<Duration>,
    /// Bytes a second that a whole body must average, beyond the first `idle` period.
    pub least_rate: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is larger than {} (limits.body)", bytesize::ByteSize(*.0 as u64))]
    TooLarge(usize),
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    #[error("stalled for {}", humantime::format_duration(*.0))]
    Stalled(Duration),
    #[error("arrives too slowly")]
    TooSlow,
    #[error("has a Content-Encoding other than gzip, deflate or br")]
    UnknownEncoding,
    #[error("broke off or is damaged")]
    Broken(#[source] BoxError),
}

/// A body, decompressed.
pub struct Chunks<'a, B> {
    source: Source<'a, B>,
    limits: &'a Limits,
}

enum Source<'a, B> {
    Plain(B),
    Compressed(ReaderStream<Pin<Box<dyn AsyncRead + Send + 'a>>>),
}

impl<'a, B> Chunks<'a, B>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'a,
{
    pub fn new(headers: &HeaderMap, body: B, limits: &'a Limits) -> Result<Self, ReadError> {
        let encoding = headers
            .get(CONTENT_ENCODING)
            .map(|value| value.as_bytes().trim_ascii().to_ascii_lowercase());
        let Some(encoding) = encoding
            .filter(|name| !name.is_empty() && name != b"identity" && !body.is_end_stream())
        else {
            return Ok(Self { source: Source::Plain(body), limits });
        };
        let compressed = StreamReader::new(
            body.into_data_stream().map_err(|error| io::Error::other(error.into())),
        );
        let decoder: Pin<Box<dyn AsyncRead + Send + 'a>> = match &encoding[..] {
            b"gzip" | b"x-gzip" => {
                let mut decoder = GzipDecoder::new(compressed);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }
            b"deflate" => Box::pin(ZlibDecoder::new(compressed)),
            b"br" => Box::pin(BrotliDecoder::new(compressed)),
            _ => return Err(ReadError::UnknownEncoding),
        };
        Ok(Self {
            source: Source::Compressed(ReaderStream::with_capacity(decoder, 16 * 1024)),
            limits,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, ReadError> {
        let mut chunk = pin!(self.source.next());
        let Some(idle) = self.limits.idle else { return chunk.await };
        // Most bodies arrive with their head, and then need no timer.
        match poll!(&mut chunk) {
            std::task::Poll::Ready(chunk) => chunk,
            std::task::Poll::Pending => {
                tokio::time::timeout(idle, chunk).await.map_err(|_| ReadError::Stalled(idle))?
            }
        }
    }

    /// The whole body, which counts against the budget for as long as any slice of it lives.
    pub async fn collect(mut self) -> Result<Bytes, ReadError> {
        let limits = self.limits;
        let declared = match &self.source {
            Source::Plain(body) => {
                body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX))
            }
            Source::Compressed(_) => None,
        };
        if declared.is_some_and(|size| size > limits.body) {
            return Err(ReadError::TooLarge(limits.body));
        }
        let (mut charge, mut whole, mut started) = (limits.budget.charge(), Vec::new(), None);
        while let Some(chunk) = self.next().await? {
            let size = whole.len() + chunk.len();
            if size > limits.body {
                return Err(ReadError::TooLarge(limits.body));
            }
            // Charged as it arrives: a declared length costs nothing until its pages are touched.
            charge.grow_to(size)?;
            if whole.is_empty() {
                if declared == Some(size) && size > SMALL {
                    return Ok(charge.attach(chunk));
                }
                whole.reserve_exact(declared.unwrap_or_default());
            }
            whole.extend_from_slice(&chunk);
            if declared == Some(size) {
                break;
            }
            if let (Some(idle), Some(rate)) = (limits.idle, limits.least_rate)
                && started.get_or_insert_with(Instant::now).elapsed()
                    > idle + Duration::from_secs((size / rate) as u64)
            {
                return Err(ReadError::TooSlow);
            }
        }
        Ok(charge.attach(whole.into()))
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Source<'_, B> {
    async fn next(&mut self) -> Result<Option<Bytes>, ReadError> {
        match self {
            Self::Plain(body) => {
                while let Some(frame) = body.frame().await {
                    if let Ok(data) =
                        frame.map_err(|error| ReadError::Broken(error.into()))?.into_data()
                    {
                        return Ok(Some(data));
                    }
                }
                Ok(None)
            }
            Self::Compressed(decoder) => {
                // A bomb inflates without ever waiting for the network.
                tokio::task::coop::consume_budget().await;
                decoder.next().await.transpose().map_err(|error| ReadError::Broken(error.into()))
            }
        }
    }
}
