//! The processor and operating system that a binary is built for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub arch: Arch,
    pub os: Os,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arch {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Os {
    Linux,
    MacOs,
}

impl Target {
    /// The harness's own.
    pub const OWN: Self = Self {
        arch: if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 },
        os: if cfg!(target_os = "macos") { Os::MacOs } else { Os::Linux },
    };

    /// As in the names of Pulumi's releases, such as `linux-arm64`.
    pub fn release_name(self) -> String {
        let os = if self.os == Os::Linux { "linux" } else { "darwin" };
        format!("{os}-{}", if self.arch == Arch::Aarch64 { "arm64" } else { "amd64" })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::Aarch64 { "aarch64" } else { "x86_64" })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}", self.arch, if self.os == Os::Linux { "unknown-linux-gnu" } else { "apple-darwin" })
    }
}

impl FromStr for Target {
    type Err = String;

    /// Takes Rust's, Go's and Docker's spellings. Without a system, ours is meant.
    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || "expected x86_64, aarch64, or a target such as linux-arm64".to_owned();
        let (mut arch, mut os) = (None, None);
        for word in text.to_ascii_lowercase().replace("x86-64", "x86_64").split(['-', '/']) {
            match word {
                "x86_64" | "amd64" | "x64" if arch.is_none() => arch = Some(Arch::X86_64),
                "aarch64" | "arm64" if arch.is_none() => arch = Some(Arch::Aarch64),
                "linux" if os.is_none() => os = Some(Os::Linux),
                "darwin" | "macos" if os.is_none() => os = Some(Os::MacOs),
                "unknown" | "apple" | "gnu" | "musl" => {}
                _ => return Err(unknown()),
            }
        }
        Ok(Self { arch: arch.ok_or_else(unknown)?, os: os.unwrap_or(Self::OWN.os) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_takes_its_usual_spellings() {
        for text in ["aarch64-unknown-linux-gnu", "linux-arm64", "linux/arm64"] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), "aarch64-unknown-linux-gnu");
        }
        assert_eq!("x86_64-apple-darwin".parse::<Target>().unwrap().release_name(), "darwin-amd64");
        assert_eq!("amd64".parse(), Ok(Target { arch: Arch::X86_64, ..Target::OWN }));
        for text in ["", "linux", "arm", "x86_64-pc-windows-msvc", "amd64-arm64"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
