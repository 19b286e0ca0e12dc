//! The answer goes to standard output, and everything about it to standard error.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;

use super::Exit;
use crate::cli::Error;
use crate::cli::terminal::{Colour, glimpse, harmless, harmless_json, is_rich};
use crate::protocol::client::Transcript;
use crate::task::{Content, Members, Part, State, Writer};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    Streamed,
    /// Only the finished answer, since an agent may take back what it has streamed.
    Whole,
    Json,
}

pub(super) struct Screen {
    output: Output,
    folder: Option<PathBuf>,
    started: Instant,
    /// The length and the version of the answer that has been printed.
    printed: (usize, usize),
    progress: String,
    is_mid_line: bool,
    is_spinning: bool,
}

impl Screen {
    pub(super) fn new(output: Output, folder: Option<PathBuf>) -> Self {
        Self {
            output,
            folder,
            started: Instant::now(),
            printed: (0, 0),
            progress: String::new(),
            is_mid_line: false,
            is_spinning: false,
        }
    }

    pub(super) fn begin(&mut self) {
        *self = Self::new(self.output, self.folder.take());
    }

    pub(super) fn spin(&mut self) {
        if !is_rich(&io::stderr()) || (self.is_mid_line && self.output == Output::Streamed) {
            return;
        }
        let elapsed = self.started.elapsed();
        let glyph = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let line = format!("{glyph} {:.1}s {}", elapsed.as_secs_f32(), self.progress);
        // With wrapping off, so that the line can be wiped whatever its width.
        eprint!("\r\x1b[K\x1b[?7l{}\x1b[?7h", Colour::Dim.paint(&line, &io::stderr()));
        self.is_spinning = true;
    }

    pub(super) fn update(&mut self, task: &Transcript) -> io::Result<()> {
        let progress = glimpse(&task.remark, 200);
        if task.state == Some(State::Working) && progress != self.progress {
            let has_spinner = is_rich(&io::stderr()) && !self.is_mid_line;
            if !has_spinner && !progress.is_empty() && self.output != Output::Json {
                self.note(&progress);
            }
            self.progress = progress;
        }
        if self.output == Output::Streamed { self.print_text(task) } else { Ok(()) }
    }

    /// Shows how a turn ended.
    pub(super) fn conclude(&mut self, task: &Transcript, can_ask: bool) -> Result<Exit, Error> {
        let state = task.state.unwrap_or(State::Working);
        let exit = match state {
            State::Completed => Exit::Completed,
            _ if state.is_paused() => Exit::Waiting,
            _ => Exit::Failed,
        };
        if self.output != Output::Json && (exit != Exit::Failed || self.output == Output::Streamed)
        {
            self.print_text(task)?;
            self.end_line()?;
            for data in task.attachments().filter_map(Part::as_data) {
                self.print(&(harmless_json(&data.to_string()) + "\n"))?;
            }
        }
        for file in task.attachments().filter(|part| part.is_file()) {
            self.deliver(file)?;
        }
        let (remark, id) =
            (harmless(&task.remark), harmless(task.task_id.as_deref().unwrap_or("ID")));
        match exit {
            _ if self.output == Output::Json => {
                self.report(state.name(), &task.remark, Some(task))?
            }
            Exit::Completed if is_rich(&io::stderr()) => {
                let context = task.context_id.as_ref().map(|id| format!(" · context {id}"));
                let seconds = self.started.elapsed().as_secs_f32();
                self.note(&format!("✓ {seconds:.1}s{}", context.unwrap_or_default()));
            }
            Exit::Completed => {}
            Exit::Waiting => {
                let sign = if state == State::AuthRequired { "sign in:" } else { "?" };
                self.say(Colour::Yellow, &format!("{sign} {remark}"));
                if !can_ask {
                    self.note(&format!("send the answer with --task {id}"));
                }
            }
            _ => {
                let code = task.code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
                let colon = if remark.is_empty() { "" } else { ": " };
                self.say(Colour::Red, &format!("✗ {}{code}{colon}{remark}", state.name()));
            }
        }
        Ok(exit)
    }

    pub(super) fn fail(&mut self, error: &Error, task: Option<&Transcript>) -> Exit {
        // The reader, such as `head`, has had enough.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) {
            self.pause();
        } else if self.output != Output::Json
            || self.report("error", &error.to_string(), task).is_err()
        {
            self.say(Colour::Red, &format!("✗ {error}"));
        }
        Exit::NoOutcome
    }

    pub(super) fn note(&mut self, text: &str) {
        self.say(Colour::Dim, text);
    }

    /// Leaves the cursor at the start of an empty line.
    pub(super) fn pause(&mut self) {
        self.wipe();
        if io::stdout().is_terminal() {
            let _ = self.end_line();
        }
    }

    fn say(&mut self, colour: Colour, text: &str) {
        self.pause();
        eprintln!("{}", colour.paint(&harmless(text), &io::stderr()));
    }

    fn print_text(&mut self, task: &Transcript) -> io::Result<()> {
        if task.rewrites != self.printed.1 && self.printed.0 > 0 {
            self.end_line()?;
            self.note("(the agent has replaced that with this)");
            self.printed.0 = 0;
        }
        let new = harmless(&task.text[self.printed.0..]);
        self.printed = (task.text.len(), task.rewrites);
        self.print(&new)
    }

    fn print(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.wipe();
        self.is_mid_line = !text.ends_with('\n');
        io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.print(if self.is_mid_line { "\n" } else { "" })
    }

    fn wipe(&mut self) {
        if std::mem::take(&mut self.is_spinning) {
            eprint!("\r\x1b[K");
        }
    }

    fn deliver(&mut self, file: &Part) -> Result<(), Error> {
        let name = file.name.as_ref().map_or("file".into(), |name| glimpse(&name.as_str(), 200));
        match (&file.content, &self.folder) {
            (Content::Bytes(content), Some(folder)) => {
                let path = save(folder, &name, &BASE64_STANDARD.decode(&*content.as_str())?)
                    .map_err(|error| format!("cannot save into {}: {error}", folder.display()))?;
                self.note(&format!("saved {}", path.display()));
            }
            _ if self.output == Output::Json => {}
            (Content::Bytes(content), None) => {
                let size = ByteSize(content.as_str().trim_end_matches('=').len() as u64 * 3 / 4);
                self.note(&format!(
                    "the answer has a file, {name} ({size}); --save FOLDER keeps it"
                ));
            }
            (Content::Url(url), _) => self.print(&(harmless(&url.as_str()) + "\n"))?,
            _ => {}
        }
        Ok(())
    }

    fn report(&mut self, state: &str, message: &str, task: Option<&Transcript>) -> io::Result<()> {
        let details = |report: &mut Members<'_>, task: &Transcript| {
            report.optional("code", task.code.as_ref()).optional("task_id", task.task_id.as_ref());
            report.optional("context_id", task.context_id.as_ref()).field("text", &task.text);
            let data: Vec<_> = task.attachments().filter_map(Part::as_data).collect();
            let files: Vec<_> = task.attachments().filter(|part| part.is_file()).collect();
            report.field("data", &data[..]).field("files", &files[..]);
        };
        let mut out = Writer::default();
        out.object(|report| {
            report
                .field("state", state)
                .optional("message", Some(message).filter(|it| !it.is_empty()));
            task.inspect(|task| details(report, task));
        });
        let json = String::from_utf8_lossy(&out.into_bytes()).replace('\n', "");
        self.print(&(harmless_json(&json) + "\n"))
    }
}

/// The server chose the name, so it may neither leave the folder, nor hide in it, nor replace a file.
fn save(folder: &Path, name: &str, content: &[u8]) -> io::Result<PathBuf> {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
    let name = if name.is_empty() { "file" } else { name };
    fs::create_dir_all(folder)?;
    let mut path = folder.join(name);
    for copy in 2.. {
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = folder.join(format!("{copy}-{name}"));
            }
            file => {
                file?.write_all(content)?;
                break;
            }
        }
    }
    Ok(path)
}
