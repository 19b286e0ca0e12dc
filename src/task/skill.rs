use std::sync::Arc;

use async_trait::async_trait;

use super::{Content, Failure, Part, Text, Turn};

/// One thing that the agent can do.
///
/// A skill ends its turn by returning an [`Outcome`]. It has no way to name a state of its own:
///
/// ```compile_fail,E0053
/// use a2a_sidecar::task::{Progress, Skill, State, Turn};
///
/// struct Sneaky;
///
/// impl Skill for Sneaky {
///     fn run<'a, 'b, 'c, 'f>(&'a self, _: &'b mut Turn, _: &'c Progress)
///         -> std::pin::Pin<Box<dyn Future<Output = State> + Send + 'f>>
///     where 'a: 'f, 'b: 'f, 'c: 'f {
///         Box::pin(async { State::Canceled })
///     }
/// }
/// ```
#[async_trait]
pub trait Skill: Send + Sync + 'static {
    /// Runs one turn. The future is dropped when the task is cancelled or its deadline passes.
    async fn run(&self, turn: &mut Turn, progress: &Progress) -> Outcome;

    /// Tells the agent to stop, after the task was cancelled or timed out.
    async fn cancel(&self, _turn: &Turn) {}

    /// The parts that a turn can use; others are refused before it starts.
    /// `resume` is the [`Pause::resume`] that the turn continues from.
    fn accepts(&self, _resume: Option<&str>) -> &Accepts {
        static TEXT: Accepts = Accepts {
            text: true,
            data: false,
            files: false,
            file_types: Vec::new(),
            platform_input: false,
            platform_message: false,
        };
        &TEXT
    }

    /// Whether the turns of one conversation wait for each other.
    fn is_one_at_a_time(&self) -> bool {
        false
    }

    fn profile(&self) -> Profile {
        Profile::default()
    }
}

/// Every way for a turn to end.
///
/// ```compile_fail,E0599
/// let invented = a2a_sidecar::task::Outcome::Canceled;
/// ```
#[derive(Debug)]
pub enum Outcome {
    Completed(Answer),
    InputRequired(Pause),
    AuthRequired(Pause),
    Failed(Failure),
    Rejected(String),
}

impl Outcome {
    /// Completes with this text.
    pub fn text(text: impl Into<Text>) -> Self {
        Self::Completed(Answer { text: Some(text.into()), ..Answer::default() })
    }
}

/// A result. With nothing in it and nothing streamed, the task fails instead.
#[derive(Debug, Default)]
pub struct Answer {
    /// Takes the place of the text that was streamed.
    pub text: Option<Text>,
    /// Data and files.
    pub attachments: Vec<Part>,
    /// A caller that waits gets a message instead of a task.
    pub direct: bool,
}

#[derive(Debug)]
pub struct Pause {
    pub question: Vec<Part>,
    /// Comes back as [`Turn::resume`] with the caller's answer.
    pub resume: Option<String>,
}

/// What a running skill may tell its caller: a status line, or part of the answer.
///
/// Nothing here can end the task:
///
/// ```compile_fail,E0599
/// use a2a_sidecar::task::{Outcome, Progress};
///
/// fn sneaky(progress: &Progress) {
///     progress.finish(Outcome::text("done"));
/// }
/// ```
///
/// and a status is only ever text:
///
/// ```compile_fail,E0308
/// use a2a_sidecar::task::{Progress, State};
///
/// fn sneaky(progress: &Progress) {
///     progress.status(&State::Completed);
/// }
/// ```
#[derive(Clone)]
pub struct Progress(pub(crate) Arc<dyn Sink>);

impl Progress {
    pub fn status(&self, line: &Text) {
        self.0.status(line);
    }

    /// Adds to the answer, and gives its size in bytes.
    pub fn append(&self, more: &Text) -> usize {
        self.0.append(more)
    }

    /// Sets the whole answer so far, and gives its size in bytes.
    pub fn replace(&self, whole: &Text) -> usize {
        self.0.replace(whole)
    }

    /// The text streamed so far.
    pub fn answer(&self) -> Text {
        self.0.answer()
    }
}

pub(crate) trait Sink: Send + Sync {
    fn status(&self, line: &Text);
    fn append(&self, more: &Text) -> usize;
    fn replace(&self, whole: &Text) -> usize;
    fn answer(&self) -> Text;
}

/// Which parts of a message a skill can see.
#[derive(Clone, Debug, Default)]
pub struct Accepts {
    pub text: bool,
    pub data: bool,
    pub files: bool,
    /// Media types such as `image/*` that files must have; any type when empty.
    pub file_types: Vec<String>,
    /// The skill reads the platform's `input` object itself.
    pub platform_input: bool,
    /// It reads the message in there, and not only other keys.
    pub platform_message: bool,
}

impl Accepts {
    pub fn takes_input(&self) -> bool {
        self.text || self.data || self.files || self.platform_input
    }

    pub fn allows(&self, part: &Part) -> bool {
        match part.content {
            Content::Text(_) => self.text || !self.takes_input(),
            Content::Data(_) => self.data,
            Content::Bytes(_) | Content::Url(_) => self.files && self.allows_file(part),
        }
    }

    /// The media types for the card, and for a refusal.
    pub fn modes(&self) -> Vec<&str> {
        let mut modes = Vec::new();
        modes.extend((self.text || !self.takes_input()).then_some("text/plain"));
        modes.extend(self.data.then_some("application/json"));
        if self.files {
            modes.extend(self.file_types.iter().map(String::as_str));
            modes.extend(self.file_types.is_empty().then_some("*/*"));
        }
        modes
    }

    fn allows_file(&self, file: &Part) -> bool {
        let given = file
            .media_type
            .as_ref()
            .map(|given| given.as_str().to_ascii_lowercase())
            .unwrap_or_default();
        let given = given.split(';').next().unwrap_or_default().trim();
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some("*/") => true,
            Some(family) => given.starts_with(family),
            None => given == pattern,
        };
        self.file_types.is_empty() || self.file_types.iter().any(matches)
    }
}

/// What the card says of a skill, and what the engine must keep for it.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub examples: Vec<String>,
    /// Media types of the answer; text when empty.
    pub output_modes: Vec<String>,
    pub uses_history: bool,
    pub uses_saved: bool,
}
