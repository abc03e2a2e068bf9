//! Encrypts the records in the store with AES-256-GCM. [`RecordCipher`] holds the key, which is read
//! from a file outside the database (`--store-key`).

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::NamedTempFile;

pub(crate) struct RecordCipher(RandomizedNonceKey);

fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    bytes
}

/// Returns 64 random hexadecimal digits.
pub(crate) fn random_hex() -> String {
    hex::encode(random())
}

impl RecordCipher {
    /// Writes a new key to `file`, unless that file exists. The file appears atomically, only its
    /// owner can read it, and it is synced to disk before anything is encrypted with the key.
    pub fn make_key(file: &Path) -> io::Result<()> {
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file);
        let mut temporary = NamedTempFile::new_in(folder)?;
        writeln!(temporary, "{}", BASE64_STANDARD.encode(random()))?;
        temporary.as_file().sync_all()?;
        match temporary.persist_noclobber(&file) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failure.error)
            }
            _ => File::open(folder)?.sync_all(),
        }
    }

    /// Reads a key of 32 bytes, raw or in base64.
    pub fn load(file: &Path) -> Result<Self, String> {
        let bytes = fs::read(file).map_err(|it| it.to_string())?;
        let decoded = BASE64_STANDARD.decode(bytes.trim_ascii()).ok().filter(|it| it.len() == 32);
        let key = RandomizedNonceKey::new(&AES_256_GCM, &decoded.unwrap_or(bytes));
        key.map(Self)
            .map_err(|_| "it must have 32 bytes, as `openssl rand -base64 32` gives them".into())
    }

    /// Encrypts `text`. The result decrypts only with the same `label` (the associated data), so
    /// it cannot be moved to another row.
    pub fn encrypt(&self, label: &str, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::from(label), &mut bytes)
            .expect("the text is short enough");
        BASE64_STANDARD.encode([nonce.as_ref(), &bytes[..]].concat())
    }

    /// Returns `None` if the key or the label is wrong, or the data is damaged.
    pub fn decrypt(&self, label: &str, encrypted: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(encrypted).ok()?;
        let (nonce, ciphertext) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        Some(self.0.open_in_place(nonce, Aad::from(label), ciphertext).ok()?.to_vec())
    }
}
