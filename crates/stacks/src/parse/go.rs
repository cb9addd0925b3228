//! The goroutines that Go prints on SIGQUIT or a panic.

use indexmap::IndexMap;

use crate::{Dump, Frame, Group, Language, Stack};

/// A Go process's last output begins with one of these if it died by itself.
pub const DEATHS: [&str; 2] = ["panic: ", "fatal error: "];

/// Skips whatever is no stack, and takes a dump that was cut short as far as it goes.
pub fn dump(text: &str) -> Dump {
    let mut ids = IndexMap::<Printed, Vec<u64>>::new();
    goroutines(text).for_each(|(id, printed)| ids.entry(printed).or_default().push(id));
    Dump::new(Language::Go, ids.into_iter().map(|(printed, ids)| printed.into_group(ids)))
}

/// The first goroutine of a dump, which after a panic is the one at fault.
pub fn first(text: &str) -> Option<Group> {
    goroutines(text).next().map(|(id, printed)| printed.into_group(vec![id]))
}

/// A goroutine without what differs between equal ones: its number, its arguments and how long it has waited.
#[derive(PartialEq, Eq, Hash)]
struct Printed<'a> {
    state: &'a str,
    frames: Vec<(&'a str, &'a str)>,
    creator: Option<(&'a str, &'a str)>,
}

impl Printed<'_> {
    fn into_group(self, ids: Vec<u64>) -> Group {
        let frame = |(function, place): (&str, &str)| {
            let parts = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
            let (file, line) = parts.unwrap_or((place, 0));
            Frame::go(function, file, line)
        };
        let stack = Stack(self.frames.into_iter().map(frame).collect());
        Group::goroutine(0, self.state, stack, self.creator.map(frame)).shared_by(ids)
    }
}

fn goroutines(text: &str) -> impl Iterator<Item = (u64, Printed<'_>)> {
    let mut lines = text.lines().peekable();
    std::iter::from_fn(move || {
        let (id, state) = lines.find_map(heading)?;
        let mut printed = Printed { state, frames: Vec::new(), creator: None };
        let mut call = "";
        while let Some(line) = lines.next_if(|line| !line.is_empty() && !line.starts_with("goroutine ")) {
            let Some(place) = line.strip_prefix('\t') else {
                call = line;
                continue;
            };
            let place = before(before(place, " fp=0x"), " +0x");
            match call.strip_prefix("created by ") {
                Some(creator) => printed.creator = Some((before(creator, " in goroutine "), place)),
                None => printed.frames.extend(call.rfind('(').map(|arguments| (&call[..arguments], place))),
            }
            call = "";
        }
        Some((id, printed))
    })
}

/// The number and the state in a line such as `goroutine 7 gp=0xc000 m=nil [select, 2 minutes]:`.
fn heading(line: &str) -> Option<(u64, &str)> {
    let rest = line.strip_prefix("goroutine ")?.strip_suffix("]:")?;
    // Number 0 is a thread's scheduler.
    let id = before(rest, " ").parse().ok().filter(|id| *id > 0)?;
    Some((id, before(before(rest.split_once('[')?.1, ","), " labels:")))
}

fn before<'a>(text: &'a str, mark: &str) -> &'a str {
    text.split_once(mark).map_or(text, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARKED: (&str, &str) = ("runtime.gopark", "/go/src/runtime/proc.go:460");
    const HANDLER: (&str, &str) =
        ("github.com/pulumi/pulumi/sdk/v3/proto/go._ResourceProvider_Create_Handler", "/mod/provider_grpc.pb.go:700");

    /// One goroutine of a dump, from `function place` pairs.
    fn goroutine(number: usize, state: &str, frames: &[(&str, &str)]) -> String {
        let frames =
            frames.iter().map(|(function, place)| format!("{function}({number:#x}, {{0x1}})\n\t{place} +0x1d\n"));
        format!("goroutine {number} gp=0xc0 m=nil [{state}]:\n{}\n", frames.collect::<String>())
    }

    #[test]
    fn a_dump_is_grouped_and_the_frames_that_matter_are_picked() {
        let mut text = "SIGQUIT: quit\nPC=0x47 m=0 sigcode=0\n\n".to_owned();
        text += &goroutine(0, "idle", &[("runtime.futex", "/go/src/runtime/sys.s:1")]);
        text += &goroutine(1, "sync.Mutex.Lock, 2 minutes", &[PARKED, ("main.(*p).Create", "/src/p.go:12"), HANDLER]);
        text +=
            &goroutine(2, "runnable", &[("sort.Sort", "/go/src/sort/sort.go:5"), ("acme/walk.Tree", "/src/w.go:7")]);
        for number in 3..100_003 {
            text += goroutine(number, "select", &[PARKED]).trim_end();
            text += "\ncreated by example.com/leak.Watch in goroutine 1\n\t/my src/leak.go:40 +0x5\n\n";
        }
        let dump = dump(&text);
        assert_eq!(dump.groups.iter().map(|group| group.count).collect::<Vec<_>>(), [100_000, 1, 1]);
        assert_eq!(dump.groups[0].place().unwrap(), "/my src/leak.go:40");
        assert_eq!(dump.excerpt(&dump.running()).1.unwrap(), "/src/w.go:7");
        let (lines, site) = dump.excerpt(&dump.waiting(&["Create".into()]));
        assert_eq!(lines, ["1 goroutine serving Create [sync.Mutex.Lock]", "  main.(*p).Create at /src/p.go:12"]);
        assert_eq!(site.unwrap(), "/src/p.go:12");
    }
}
