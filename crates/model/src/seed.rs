//! Values that look random, but follow from the run's seed and from where they are used, not from the order of events.

use sha2::{Digest, Sha256};

#[derive(Clone, Copy)]
pub struct Seed([u8; 32]);

impl Seed {
    pub fn new(seed: u64) -> Self {
        Self([0; 32]).with(seed.to_le_bytes())
    }

    /// The seed for one purpose or thing.
    pub fn with(self, label: impl AsRef<[u8]>) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(label).finalize().into())
    }

    pub fn bytes(self) -> [u8; 32] {
        self.0
    }

    /// From 0 up to, but not including, 1.
    pub fn fraction(self) -> f64 {
        f64::from(u32::from_le_bytes(*self.0.first_chunk().expect("it has 32 bytes"))) / 2f64.powi(32)
    }

    /// In the form of a random UUID.
    pub fn uuid(self) -> String {
        let hex = hex::encode(&self.0[..15]);
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..])
    }
}
