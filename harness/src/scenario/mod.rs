//! Scenario files: reading, checking, and binding their variables to get a [`Plan`].

mod plan;

pub use plan::*;
