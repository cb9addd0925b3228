//! Why a command could not give a verdict.

/// Why there is no result. The text names the place and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or bad input. Nothing was started.
    #[error("{0}")]
    BadInput(String),
    /// Something needed is missing, or the harness itself failed.
    #[error("{0}")]
    Inconclusive(String),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Inconclusive(format!("{error:#}")))
    }
}
