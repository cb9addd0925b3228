//! Decrypts what Pulumi's passphrase secrets provider has encrypted: configuration values, and secrets in a state.

use std::{env, fs, num::NonZeroU32};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    pbkdf2,
};

const ITERATIONS: NonZeroU32 = NonZeroU32::new(1_000_000).unwrap();

/// The key of one stack.
#[derive(Clone, Copy)]
pub struct Key([u8; 32]);

/// Why there is no key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Locked {
    NoPassphrase,
    /// The passphrase does not fit the salt, or the salt is damaged.
    WrongPassphrase,
}

impl Key {
    /// The key for `PULUMI_CONFIG_PASSPHRASE` or `PULUMI_CONFIG_PASSPHRASE_FILE`. `salt` is a stack's `encryptionsalt`.
    /// Deriving a key is slow by design, so each is derived once.
    pub fn from_environment(salt: &str) -> Result<Self, Locked> {
        static DERIVED: Mutex<Vec<(String, Option<Key>)>> = Mutex::new(Vec::new());
        let from_file = || Some(fs::read_to_string(env::var_os("PULUMI_CONFIG_PASSPHRASE_FILE")?).ok()?.trim().into());
        let passphrase = env::var("PULUMI_CONFIG_PASSPHRASE").ok().or_else(from_file).ok_or(Locked::NoPassphrase)?;
        let mut derived = DERIVED.lock();
        let known = derived.iter().find(|(known, _)| known == salt).map(|(_, key)| *key);
        let key = known.unwrap_or_else(|| {
            let key = Self::derive(&passphrase, salt);
            derived.push((salt.to_owned(), key));
            key
        });
        key.ok_or(Locked::WrongPassphrase)
    }

    /// A salt is `v1:SALT:CIPHERTEXT`, and only the right key decrypts that ciphertext.
    fn derive(passphrase: &str, salt: &str) -> Option<Self> {
        let (salt, check) = salt.strip_prefix("v1:")?.split_once(':')?;
        let (salt, mut key) = (BASE64_STANDARD.decode(salt).ok()?, Self([0; 32]));
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, passphrase.as_bytes(), &mut key.0);
        key.decrypt(check).map(|_| key)
    }

    /// The text in `v1:NONCE:DATA`. None if it is damaged, or another key encrypted it.
    pub fn decrypt(&self, ciphertext: &str) -> Option<String> {
        let (nonce, data) = ciphertext.strip_prefix("v1:")?.split_once(':')?;
        let nonce = Nonce::try_assume_unique_for_key(&BASE64_STANDARD.decode(nonce).ok()?).ok()?;
        let mut data = BASE64_STANDARD.decode(data).ok()?;
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.0).ok()?);
        String::from_utf8(key.open_in_place(nonce, Aad::empty(), &mut data).ok()?.to_vec()).ok()
    }
}
