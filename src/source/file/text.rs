//! Reads a manifest file as text, in the encodings that `kubectl` accepts.

use std::io::{self, Read};

const MAX_BYTES: u64 = 128 << 20;

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub(super) fn read(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let valid = text.chars().take_while(|it| *it != char::REPLACEMENT_CHARACTER);
        let line = 1 + valid.filter(|it| *it == '\n').count();
        return Err(io::Error::other(format!("line {line} is not {}", encoding.name())));
    }
    Ok(text.into_owned())
}
