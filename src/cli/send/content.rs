//! The parts of a message, from the command line, files and standard input.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::cli::Error;
use crate::cli::remote::parse_url;
use crate::config::read_file;
use crate::http::MediaType;
use crate::task::{self, Json, Part};

#[derive(clap::Args)]
pub(in crate::cli) struct Content {
    /// The message; `-` stands for standard input, which is also read if nothing else is given
    text: Vec<String>,
    /// Add a data part: JSON, @FILE, or @- for standard input
    #[arg(long, short, value_name = "JSON", allow_negative_numbers = true)]
    data: Vec<String>,
    /// Add a file, by its path or by a URL that is passed on as it is
    #[arg(long, short, value_name = "PATH")]
    file: Vec<String>,
}

impl Content {
    pub(in crate::cli) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.data.is_empty() && self.file.is_empty()
    }

    /// With standard input as the text, if nothing else is given and nobody is typing.
    pub(super) fn parts(&self) -> Result<Vec<Part>, Error> {
        match self.is_empty() && !io::stdin().is_terminal() {
            true => Ok(text(&["-".to_owned()])?.into_iter().collect()),
            false => self.given(),
        }
    }

    pub(in crate::cli) fn given(&self) -> Result<Vec<Part>, Error> {
        let (data, files) =
            (self.data.iter().map(|it| data(it)), self.file.iter().map(|it| file(it)));
        text(&self.text).transpose().into_iter().chain(data).chain(files).collect()
    }
}

fn text(words: &[String]) -> Result<Option<Part>, Error> {
    let mut text = String::new();
    for word in words {
        if word == "-" {
            let input = String::from_utf8(MediaType("").decode(stdin()?.into()).into())
                .map_err(|_| "standard input is not UTF-8 text; send a file with --file")?;
            text.extend((!text.is_empty()).then_some("\n\n"));
            text += input.trim_end_matches(['\r', '\n']);
        } else {
            text.extend((!text.is_empty()).then_some(' '));
            text += word;
        }
    }
    Ok((!text.is_empty()).then(|| Part::text(text)))
}

fn data(written: &str) -> Result<Part, Error> {
    let bytes = match written.strip_prefix('@') {
        Some("-") => stdin()?,
        Some(path) => read_file(Path::new(path))?,
        None => written.into(),
    };
    let json = Json::parse(MediaType("").decode(bytes.into())).map_err(|error| {
        format!("--data is not JSON: {error}; write it as '{{\"city\": \"Oslo\"}}', or as @FILE")
    })?;
    Ok(Part::data(json))
}

fn file(place: &str) -> Result<Part, Error> {
    let (content, path) = match parse_url(place).ok().filter(|_| place.contains("://")) {
        Some(url) => (task::Content::Url(place.into()), url.path().to_owned()),
        None => {
            let bytes = BASE64_STANDARD.encode(read_file(Path::new(place))?);
            (task::Content::Bytes(bytes.into()), place.to_owned())
        }
    };
    Ok(Part {
        name: Path::new(&path).file_name().map(|name| (&*name.to_string_lossy()).into()),
        media_type: Some(mime_guess::from_path(&path).first_or_octet_stream().essence_str().into()),
        ..content.into()
    })
}

fn stdin() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}
