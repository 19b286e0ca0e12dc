//! Settings that are written as text. Numbers reach them as text too, so that a value reads the
//! same from the file, a template, the environment or a flag.

use std::borrow::Cow;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

const LONGEST_TIME: Duration = Duration::from_secs(3650 * 24 * 3600);

macro_rules! unit {
    ($name:ident($inner:ty), $advice:literal, $parse:expr) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(pub $inner);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let parse: fn(&str) -> Option<$inner> = $parse;
                parse(text.trim()).map(Self).ok_or_else(|| format!("`{text}` will not do; write {}", $advice))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": ["string", "integer"], "description": $advice })
            }
        }
    };
}

unit!(Time(Duration), "a time with its unit, such as 500ms, 30s, 10m or 7d", |text| {
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= LONGEST_TIME)
});

unit!(Size(usize), "a size such as 512KiB or 32MiB", |text| {
    text.parse::<bytesize::ByteSize>().ok()?.0.try_into().ok().filter(|&size| size > 0)
});

unit!(Count(usize), "a whole number greater than 0", |text| text
    .replace('_', "")
    .parse()
    .ok()
    .filter(|&count| count > 0));

unit!(
    Address(SocketAddr),
    "an IP address and a port, such as 127.0.0.1:8011 or 0.0.0.0:8011",
    |text| {
        let port = text.strip_prefix("localhost:").unwrap_or(text);
        text.parse().ok().or_else(|| Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()))
    }
);

impl Default for Address {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 8011).into())
    }
}
