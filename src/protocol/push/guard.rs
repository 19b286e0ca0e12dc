//! Which addresses a caller's webhook may reach.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use url::Host;

/// What IANA's special-purpose registries mark as not globally reachable, multicast, the IPv6
/// tunnels that can carry any IPv4 address, and Azure's address for its hosts.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
     192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24
     203.0.113.0/24 224.0.0.0/3
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .filter_map(|network| network.parse().ok())
        .collect()
});

/// Public addresses, and whatever `push.allow` adds.
#[derive(Clone, Debug, Default)]
pub struct Guard(pub Vec<Allowed>);

#[derive(Clone, Debug)]
pub enum Allowed {
    Network(IpNet),
    Host(String),
    /// Every name that ends so; it starts with a dot.
    Suffix(String),
}

impl Guard {
    /// Whether `address`, which `host` resolved to, may be connected to.
    pub fn permits(&self, host: &str, address: IpAddr) -> bool {
        let (host, address) = (host.trim_end_matches('.'), embedded(address));
        !NOT_PUBLIC.iter().any(|network| network.contains(&address))
            || self.0.iter().any(|allowed| match allowed {
                Allowed::Network(network) => network.contains(&address),
                Allowed::Host(name) => host == name,
                Allowed::Suffix(suffix) => host.ends_with(suffix),
            })
    }
}

/// An IPv6 address that only stands for an IPv4 one, mapped or through NAT64, is judged as that.
fn embedded(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(network) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Network(network));
        }
        let (name, is_pattern) = text.strip_prefix("*.").map_or((text, false), |name| (name, true));
        match Host::parse(name.trim_end_matches('.')) {
            Ok(Host::Domain(name)) if !name.contains('*') => {
                Ok(if is_pattern { Self::Suffix(format!(".{name}")) } else { Self::Host(name) })
            }
            Ok(Host::Ipv6(address)) if !is_pattern => Ok(Self::Network(IpAddr::V6(address).into())),
            _ => Err(format!(
                "{text:?} is not a host or a network; write it with no scheme, port or path, like \
                 hooks.internal, *.svc.cluster.local, 10.1.2.3 or 10.0.0.0/8"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(allow: &[&str], host: &str, address: &str) -> bool {
        let guard = Guard(allow.iter().map(|entry| entry.parse().unwrap()).collect());
        guard.permits(host, address.parse().unwrap())
    }

    #[test]
    fn only_public_addresses_pass_by_default() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.2 168.63.129.16 169.254.169.254 172.31.0.1
            192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1
            64:ff9b::a00:1 64:ff9b:1::1 2001::1 2002:7f00:1:: fd00:ec2::254 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!permits(&[], "hooks.test", address), "{address}");
        }
        for address in
            ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
        {
            assert!(permits(&[], "hooks.test", address), "{address}");
        }
    }

    #[test]
    fn an_entry_adds_only_what_it_names() {
        let allow = ["10.1.0.0/16", "::1", "Hooks.Internal", "*.svc.local"];
        assert!(permits(&allow, "a.test", "10.1.9.9") && !permits(&allow, "a.test", "10.2.0.1"));
        assert!(permits(&allow, "a.test", "::1") && !permits(&allow, "a.test", "127.0.0.1"));
        assert!(permits(&allow, "hooks.internal.", "192.168.0.1"));
        assert!(!permits(&allow, "my-hooks.internal", "192.168.0.1"));
        assert!(permits(&allow, "a.b.svc.local", "192.168.0.1"));
        assert!(!permits(&allow, "notsvc.local", "192.168.0.1"));
    }

    #[test]
    fn an_entry_that_could_never_match_is_an_error() {
        for entry in ["http://hooks.internal", "hooks.internal:8080", "10.0.0.0/33", "*", ""] {
            assert!(entry.parse::<Allowed>().is_err(), "{entry}");
        }
    }
}
