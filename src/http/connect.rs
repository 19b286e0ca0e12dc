use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::{Host, Position, Url};

use super::{SendError, Socket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The head start that each of a host's addresses gets over the next.
const STAGGER: Duration = Duration::from_millis(100);

pub(super) type Stream = Either<Socket, Box<TlsStream<Socket>>>;

/// Says whether a resolved address may be connected to.
pub type AddressFilter = Arc<dyn Fn(IpAddr) -> bool + Send + Sync>;

/// A server, and how to reach it.
#[derive(Clone)]
pub struct Origin {
    host: String,
    port: u16,
    is_secure: bool,
    pub(super) authority: HeaderValue,
    /// Replaces the system's roots, for `https`.
    pub tls: Option<Arc<ClientConfig>>,
    pub filter: Option<AddressFilter>,
}

impl Origin {
    /// Nothing unless the URL is `http` or `https`. Its path is not kept.
    pub fn of(url: &Url) -> Option<Self> {
        let host = match url.host().filter(|_| matches!(url.scheme(), "http" | "https"))? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let authority =
            HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).ok()?;
        Some(Self {
            host,
            port: url.port_or_known_default()?,
            is_secure: url.scheme() == "https",
            authority,
            tls: None,
            filter: None,
        })
    }

    pub(super) async fn connect(&self) -> Result<Stream, SendError> {
        let timed_out = |_| SendError::Unreachable(io::ErrorKind::TimedOut.into());
        tokio::time::timeout(CONNECT_TIMEOUT, async { self.secure(self.dial().await?).await })
            .await
            .map_err(timed_out)?
    }

    async fn dial(&self) -> Result<Socket, SendError> {
        let allowed = self
            .resolve()
            .await
            .map_err(SendError::Unreachable)?
            .into_iter()
            .filter(|address| self.filter.as_ref().is_none_or(|allows| allows(address.ip())));
        let mut waiting = allowed.collect::<Vec<_>>().into_iter();
        let mut attempts = FuturesUnordered::new();
        let mut error = SendError::NotAllowed;
        loop {
            attempts.extend(waiting.next().map(TcpStream::connect));
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some(Ok(stream)) => return Socket::new(stream, None).map_err(SendError::Unreachable),
                    Some(Err(cause)) => error = SendError::Unreachable(cause),
                    None => return Err(error),
                },
                () = tokio::time::sleep(STAGGER), if waiting.len() > 0 => {}
            }
        }
    }

    /// Many a hosts file gives `localhost` only one of its two addresses, and an image may have none.
    async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        if self.host == "localhost" {
            return Ok(vec![
                (Ipv4Addr::LOCALHOST, self.port).into(),
                (Ipv6Addr::LOCALHOST, self.port).into(),
            ]);
        }
        Ok(tokio::net::lookup_host((&*self.host, self.port)).await?.collect())
    }

    async fn secure(&self, stream: Socket) -> Result<Stream, SendError> {
        if !self.is_secure {
            return Ok(Either::Left(stream));
        }
        let name = ServerName::try_from(self.host.clone())
            .map_err(|error| SendError::Tls(io::Error::other(error)))?;
        let config = self.tls.clone().map_or_else(super::tls::default_client, Ok);
        let connector =
            TlsConnector::from(config.map_err(|error| SendError::Tls(io::Error::other(error)))?);
        Ok(Either::Right(Box::new(connector.connect(name, stream).await.map_err(SendError::Tls)?)))
    }
}
