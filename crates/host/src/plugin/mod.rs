//! A provider's executable: where it is, and how it is downloaded.

pub mod bridge;
mod download;
pub mod locate;
mod release;
pub mod schema_cache;
