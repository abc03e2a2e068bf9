//! Encrypts what is stored, with AES-256-GCM and a key that is kept apart from it.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};

pub(crate) struct Vault(RandomizedNonceKey);

fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    bytes
}

/// 64 digits.
pub(crate) fn random_hex() -> String {
    random().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Vault {
    /// Makes a key in `file` unless it has one. The file appears whole, and is on disk before use.
    pub fn make_key(file: &Path) -> io::Result<()> {
        let draft = file.with_extension(&random_hex()[..8]);
        let mut writer = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        writeln!(writer, "{}", BASE64_STANDARD.encode(random()))
            .and_then(|()| writer.sync_all())?;
        let linked = fs::hard_link(&draft, file)
            .or_else(|it| if it.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(it) });
        fs::remove_file(draft).and(linked)?;
        File::open(std::path::absolute(file)?.parent().unwrap_or(file))?.sync_all()
    }

    /// The file has 32 bytes, as they are or in base64.
    pub fn load(file: &Path) -> Result<Self, String> {
        let bytes = fs::read(file).map_err(|it| it.to_string())?;
        let decoded = BASE64_STANDARD.decode(bytes.trim_ascii()).ok().filter(|it| it.len() == 32);
        let key = RandomizedNonceKey::new(&AES_256_GCM, &decoded.unwrap_or(bytes));
        key.map(Self)
            .map_err(|_| "it must have 32 bytes, as `openssl rand -base64 32` gives them".into())
    }

    /// The result opens only under the same `label`, so it cannot be moved to another row.
    pub fn seal(&self, label: &str, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(label), &mut bytes)
            .expect("the text is short enough");
        BASE64_STANDARD.encode([nonce.as_ref(), &bytes[..]].concat())
    }

    pub fn open(&self, label: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
        Some(
            self.0
                .open_in_place(
                    Nonce::try_assume_unique_for_key(nonce).ok()?,
                    Aad::from(label),
                    sealed,
                )
                .ok()?
                .to_vec(),
        )
    }
}
