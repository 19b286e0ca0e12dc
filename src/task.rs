//! The model that every protocol and every skill shares. It knows no wire format.

mod caller;
mod failure;
mod json;
mod message;
mod skill;
mod state;
mod turn;

pub use self::caller::{Caller, Owner};
pub use self::failure::{Code, Failure};
pub use self::json::{Json, JsonError, Kind, MAX_DEPTH, Members, Text, ToJson, Writer};
pub use self::message::{Artifact, Content, Message, Part, Role};
pub(crate) use self::skill::Sink;
pub use self::skill::{Accepts, Answer, Outcome, Pause, Profile, Progress, Skill};
pub use self::state::{Alias, Event, Resume, State, Status, Task, Timestamp, Webhook};
pub use self::turn::{Input, MessageSource, Platform, Saved, Timing, Turn};

/// A random UUID, for a message or an artifact.
pub fn new_id() -> String {
    uuid_from(rand::random())
}

/// A UUID for a task or a context: the millisecond, then 74 random bits. New ids then land on the
/// same few pages of the store's indexes, which makes a write several times cheaper.
pub fn ordered_id() -> String {
    let time = (Timestamp::now().0 / 1000) as u128;
    uuid_from(((time << 80) | (rand::random::<u128>() >> 48)).to_be_bytes())
}

/// Spells sixteen bytes as a version 4 UUID, the only kind that some agents accept.
pub(crate) fn uuid_from(bytes: [u8; 16]) -> String {
    let uuid = uuid::Builder::from_random_bytes(bytes).into_uuid();
    let mut buffer = uuid::Uuid::encode_buffer();
    uuid.hyphenated().encode_lower(&mut buffer).to_owned()
}
