//! Describes the machine that the harness runs on.

use std::{fs, process::Command, sync::LazyLock};

use model::Machine;

pub fn own() -> Machine {
    static OWN: LazyLock<Machine> = LazyLock::new(|| Machine {
        cpu: own_model().unwrap_or_else(|| "an unknown processor".into()),
        cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64),
        debug_build: cfg!(debug_assertions),
    });
    OWN.clone()
}

fn own_model() -> Option<String> {
    if cfg!(target_os = "macos") {
        return sysctl("machdep.cpu.brand_string");
    }
    model_in(&fs::read_to_string("/proc/cpuinfo").ok()?)
}

/// One of the kernel's settings, on macOS.
pub(crate) fn sysctl(name: &str) -> Option<String> {
    let output = Command::new("/usr/sbin/sysctl").args(["-n", name]).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Hypervisors give several generations one name, and Arm gives none, so the numbers count too.
fn model_in(cpuinfo: &str) -> Option<String> {
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    match (field("model name"), field("cpu family").zip(field("model"))) {
        (Some(name), Some((family, model))) => Some(format!("{name} (family {family}, model {model})")),
        _ => Some(format!("Arm (implementer {}, part {})", field("CPU implementer")?, field("CPU part")?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_processor_on_both_architectures() {
        let x86 = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC 7763\n";
        assert_eq!(model_in(x86).unwrap(), "AMD EPYC 7763 (family 25, model 1)");
        let arm = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd49\n";
        assert_eq!(model_in(arm).unwrap(), "Arm (implementer 0x41, part 0xd49)");
    }
}
