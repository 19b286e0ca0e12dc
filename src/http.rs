//! The one outbound client, and the reading of bodies within limits in both directions.

mod body;
mod budget;
mod client;
mod connect;
mod media;
mod peer;
mod read;
mod socket;
pub mod tls;

pub use self::body::{Body, BoxError};
pub use self::budget::{Budget, Charge, Exhausted};
pub use self::client::{Client, ReplyBody, SendError};
pub use self::connect::{AddressFilter, Origin};
pub use self::media::MediaType;
pub use self::peer::{Peer, Tally};
pub use self::read::{Chunks, Limits, ReadError};
pub use self::socket::Socket;
