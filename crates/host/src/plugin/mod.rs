//! A provider's executable: where it is, and how it is downloaded.

mod download;
pub mod locate;
mod release;
