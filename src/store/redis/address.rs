use std::fmt;
use std::path::{Path, PathBuf};

use redis::TlsCertificates;
use redis::io::tcp::TcpSettings;
use redis::{Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo};
use url::Url;

const FORM: &str = "write it as redis://user:password@host:6379/0 (rediss:// for TLS), \
    with any of / ? # % in the password percent-encoded";

/// Where Redis is and how to sign in. Neither its errors nor its printed forms hold the password.
#[derive(Clone)]
pub struct RedisAddress {
    info: ConnectionInfo,
    ca: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl RedisAddress {
    pub const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];

    /// Relative paths of certificates start from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let invalid =
            |why: &dyn fmt::Display| format!("the Redis URL is not valid ({why}); {FORM}");
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        if url.fragment().is_some() {
            return Err(invalid(&"it has a #"));
        }
        let (mut ca, mut cert, mut key) = (None, None, None);
        for (name, value) in url.query_pairs() {
            let option = match &*name {
                "ca" => &mut ca,
                "cert" => &mut cert,
                "key" => &mut key,
                _ => return Err(invalid(&"only ca, cert and key may follow the ?")),
            };
            *option = Some(folder.join(&*value));
        }
        if cert.is_some() != key.is_some() {
            return Err("the Redis URL needs both of cert and key, or neither".into());
        }
        let info = url.into_connection_info().map_err(|error| invalid(&error))?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let address = Self { info, ca, identity: cert.zip(key) };
        if !address.is_tls() && (address.ca.is_some() || address.identity.is_some()) {
            return Err("the Redis URL names certificates, so it must begin with rediss://".into());
        }
        address.client().map(|_| address)
    }

    /// Reads the certificates anew, so that a connection uses those of its own time.
    pub(super) fn client(&self) -> Result<Client, String> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        let client = match self.is_tls() {
            false => Client::open(self.info.clone()),
            true => {
                let client_tls = match &self.identity {
                    Some((cert, key)) => {
                        Some(ClientTlsConfig { client_cert: read(cert)?, client_key: read(key)? })
                    }
                    None => None,
                };
                let root_cert = self.ca.as_ref().map(read).transpose()?;
                Client::build_with_tls(self.info.clone(), TlsCertificates { client_tls, root_cert })
            }
        };
        client.map_err(|error| error.to_string())
    }

    fn is_tls(&self) -> bool {
        matches!(self.info.addr(), ConnectionAddr::TcpTls { .. })
    }
}

impl fmt::Display for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls() { "rediss" } else { "redis" };
        write!(f, "{scheme}://{}/{}", self.info.addr(), self.info.redis_settings().db())
    }
}

impl fmt::Debug for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
