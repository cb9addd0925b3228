//! How much memory the machine, and the container that we run in, have left.

/// The bytes that are left while our processes hold `held`. None if the system does not tell.
#[cfg(target_os = "linux")]
pub fn available(_held: u64) -> Option<u64> {
    use procfs::Current;
    let machine = procfs::Meminfo::current().ok().and_then(|info| info.mem_available);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.into_iter().chain(cgroup::available("/sys/fs/cgroup".as_ref(), &groups)).min()
}

/// macOS compresses and swaps whatever is in the way, so all of its memory counts.
#[cfg(target_os = "macos")]
pub fn available(held: u64) -> Option<u64> {
    static ALL: std::sync::LazyLock<Option<u64>> =
        std::sync::LazyLock::new(|| crate::machine::sysctl("hw.memsize")?.parse().ok());
    ALL.map(|all| all.saturating_sub(held))
}

#[cfg(target_os = "linux")]
mod cgroup {
    use std::{fs, path::Path};

    /// The folder under the root, and the names of the limit, the usage, and the prefix of the figures in `memory.stat`.
    const VERSION_2: [&str; 4] = ["", "memory.max", "memory.current", ""];
    const VERSION_1: [&str; 4] = ["memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"];

    /// The least that is left in our control group or one above it. `groups` is the text of `/proc/self/cgroup`.
    pub fn available(root: &Path, groups: &str) -> Option<u64> {
        let ours = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
            ("", path) => Some((VERSION_2, path)),
            (controllers, path) => controllers.split(',').any(|name| name == "memory").then_some((VERSION_1, path)),
        });
        let all = ours.flat_map(|(names, path)| {
            Path::new(path.trim_start_matches('/'))
                .ancestors()
                .map(move |group| (root.join(names[0]).join(group), names))
        });
        all.filter_map(|(folder, names)| left_in(&folder, names)).min()
    }

    /// Cached files count as used, but the kernel drops them to make room.
    fn left_in(folder: &Path, [_, limit, usage, prefix]: [&str; 4]) -> Option<u64> {
        let number = |name| fs::read_to_string(folder.join(name)).ok()?.trim().parse::<u64>().ok();
        let (limit, usage) = (number(limit)?, number(usage)?);
        let statistics = fs::read_to_string(folder.join("memory.stat")).unwrap_or_default();
        let figures = statistics.lines().filter_map(|line| line.strip_prefix(prefix)?.split_once(' '));
        let cached = figures.filter(|(name, _)| matches!(*name, "active_file" | "inactive_file"));
        Some(
            limit.saturating_sub(usage.saturating_sub(cached.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum())),
        )
    }

    #[test]
    fn the_tightest_group_decides_in_either_version_and_cached_files_are_free() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/job/memory.max", "max\n"),
            ("pod/job/memory.current", "100\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "anon 200\ninactive_file 600\nactive_file 100\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.usage_in_bytes", "300\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        }
        let groups = ["0::/pod/job\n", "5:cpu:/x\n4:memory:/docker/1a2b\n", "0::/\n"];
        assert_eq!(groups.map(|groups| available(root.path(), groups)), [Some(800), Some(250), None]);
    }
}
