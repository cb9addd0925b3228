//! Profiles in pprof's format: one protobuf message, compressed with gzip.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use indexmap::IndexSet;
use prost::Message;
use stacks::{Author, Frame, Profile, Stack, Weight};

/// A results folder may come from anybody.
const MOST_BYTES: u64 = 256 << 20;
/// Each has a mapping of its own, which is how a file keeps whose code a frame is.
const AUTHORS: [(Author, &str); 4] =
    [(Author::User, "own"), (Author::Library, "library"), (Author::Sdk, "sdk"), (Author::Runtime, "runtime")];

/// Texts are indices into `strings`, and IDs count from 1.
#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = "1")]
    columns: Vec<Column>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct Column {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// `mask` is given each text.
pub(crate) fn write(path: &Path, profile: &Profile, mask: impl Fn(&str) -> String) -> io::Result<()> {
    let (mut strings, mut frames, mut functions) = (IndexSet::from([String::new()]), IndexSet::new(), IndexSet::new());
    let mut text = |text: &str| strings.insert_full(text.to_owned()).0 as u64;
    let columns = [("samples", "count"), ("cpu", "nanoseconds")];
    let columns = columns.map(|(name, unit)| Column { name: text(name), unit: text(unit) }).into();
    let mappings = AUTHORS.iter().zip(1..).map(|((_, name), id)| Mapping { id, file: text(name), has_functions: true });
    let mappings = mappings.collect();
    let samples = profile.0.iter().map(|(stack, weight)| Sample {
        locations: stack.0.iter().map(|frame| frames.insert_full(frame).0 as u64 + 1).collect(),
        values: vec![weight.samples, weight.cpu_us * 1_000],
    });
    let samples = samples.collect();
    let locations = frames.iter().zip(1..).map(|(frame, id)| {
        let function = functions.insert_full((text(&frame.function), text(&frame.file))).0 as u64 + 1;
        let mapping = AUTHORS.iter().position(|(author, _)| *author == frame.author).unwrap_or(0) as u64 + 1;
        Location { id, mapping, line: Some(Line { function, number: frame.line }) }
    });
    let locations = locations.collect();
    let functions = functions.into_iter().zip(1..).map(|((name, file), id)| Function { id, name, file }).collect();
    let strings = strings.iter().map(|text| mask(text)).collect();
    let mut file = GzEncoder::new(File::create(path)?, Compression::fast());
    file.write_all(&Stored { columns, samples, mappings, locations, functions, strings }.encode_to_vec())?;
    file.finish().map(drop)
}

/// Reads a profile that a run saved.
pub fn read_profile(path: &Path) -> io::Result<Profile> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path)?).take(MOST_BYTES).read_to_end(&mut bytes)?;
    let stored = Stored::decode(&*bytes)?;
    let index = |id: u64| (id as usize).wrapping_sub(1);
    let frame = |id: &u64| {
        let Location { mapping, line, .. } = stored.locations.get(index(*id))?;
        let (line, author) = (line.as_ref()?, AUTHORS.get(index(*mapping))?.0);
        let Function { name, file, .. } = stored.functions.get(index(line.function))?;
        let [function, file] = [name, file].map(|text| stored.strings.get(*text as usize).cloned());
        Some(Frame { author, function: function?, file: file?, line: line.number })
    };
    let mut profile = Profile::default();
    for sample in &stored.samples {
        let (Some(frames), [samples, nanoseconds]) = (sample.locations.iter().map(frame).collect(), &sample.values[..])
        else {
            return Err(io::Error::other("it is not a profile that pulumi-stress wrote"));
        };
        profile.add(
            Stack(frames),
            Weight { samples: (*samples).min(1 << 32), cpu_us: (nanoseconds / 1_000).min(1 << 40) },
        );
    }
    Ok(profile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_reads_back_as_it_was_written_apart_from_secrets() {
        let stack = |name| Stack(vec![Frame::go("runtime.memmove", "m.s", 7), Frame::go(name, "main.go", 12)]);
        let with = |name| Profile([(stack(name), Weight { samples: 3, cpu_us: 12_000 })].into());
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.path(), &with("main.hunter2"), |text| text.replace("hunter2", "[secret]")).unwrap();
        assert_eq!(read_profile(file.path()).unwrap(), with("main.[secret]"));
    }
}
