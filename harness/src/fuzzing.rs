//! What the targets in `fuzz/` call. Each takes any bytes, and panics only if the harness is wrong.

use std::{fs, sync::LazyLock};

use model::{Error, Limits, large_stack};
use pulumi_stress_proto::{Bag, Malformed};
use scenario::{SavedStack, Scenario, Variables, template};
use serde_json::Value;
use stacks::parse;

use crate::{analyses::import, engine::paths::PropertyPath, sources::grpc_log, store::ResultsFolder};

/// Stays empty, so that a scenario finds no file.
static NOWHERE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// The scan and the decoder agree, and a decoded bag encodes to the same tree.
pub fn wire(bytes: &[u8]) {
    let bag = Bag::from(bytes::Bytes::copy_from_slice(bytes));
    _ = (bag.deepest_path(), bag.heaviest_path());
    match (bag.scan(), bag.decode()) {
        (Ok(_), Ok(tree)) => assert_eq!(Bag::encode(&tree).decode().unwrap(), tree),
        (Ok(_), Err(Malformed::NotUtf8(_) | Malformed::TooDeep)) | (Err(_), Err(_)) => {}
        (scan, tree) => panic!("the scan and the decoder disagree: {scan:?}, {tree:?}"),
    }
}

/// Each reference, and each mistake, is placed at a `${`.
pub fn interpolation(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match template::parse(&text) {
        Err((start, _)) => assert!(text[start..].starts_with("${")),
        Ok(pieces) => {
            for piece in pieces {
                if let template::Piece::Reference { range, .. } = piece {
                    assert!(text[range.clone()].starts_with("${") && text[range].ends_with('}'));
                }
            }
        }
    }
}

/// The objects of a manifest are the same once written and read again.
pub fn manifest(bytes: &[u8]) {
    large_stack::run(|| {
        for object in yaml::manifest_objects(&String::from_utf8_lossy(bytes)).unwrap_or_default() {
            let written = yaml::to_string(&object);
            assert_eq!(yaml::manifest_objects(&written), Ok(vec![object]), "{written}");
        }
    });
}

/// A scenario is sound, or is refused as bad input.
pub fn scenario(bytes: &[u8]) {
    let names_a_place = |document: Value| ["/", ".."].iter().any(|part| document.to_string().contains(part));
    large_stack::run(|| {
        let Ok(scenario) = Scenario::parse("fuzz.yaml", &String::from_utf8_lossy(bytes), NOWHERE.path()) else {
            return;
        };
        if !names_a_place(scenario.document()) {
            let checked = scenario.check_cells(&Variables::new());
            assert!(matches!(checked, Ok(_) | Err(Error::BadInput(_))), "{checked:?}");
        }
    });
}

/// A gRPC log is diagnosed and imported, or refused.
pub fn log(bytes: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let log = scratch.path().join("grpc.log");
    fs::write(&log, bytes).unwrap();
    let folder = |name: &'static str| ResultsFolder::open(&scratch.path().join(name));
    large_stack::run(|| {
        if grpc_log::diagnose(&log, Limits::default(), || folder("diagnosed")).is_ok() {
            let options = import::Options { anonymize: bytes.len().is_multiple_of(2), keep_config: false, apply: true };
            _ = import::import(&log, options, || Ok(folder("imported")?.path().to_owned()));
        }
    });
}

/// A dump of goroutines is summed up, however it was cut.
pub fn goroutines(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let dump = parse::go::dump(&text);
    _ = (dump.excerpt(&dump.running()), dump.excerpt(&dump.waiting(&["Create".into()])), dump.to_string());
    assert_eq!(parse::go::first(&text).is_some(), !dump.groups.is_empty());
}

/// What Python, Node and Java print about their stacks is summed up, however it was cut.
pub fn traces(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for dump in [parse::python::dump(&text), parse::node::dump(&text), parse::java::dump(&text)] {
        _ = (dump.excerpt(&dump.running()), dump.to_string());
    }
    _ = (stacks::traces::go(&text), stacks::traces::latest(&text), stacks::traces::python_exception(&text));
}

/// A stack export is refused, or each of its bags can be decoded.
pub fn state(bytes: &[u8]) {
    large_stack::run(|| {
        let Ok(saved) = SavedStack::parse(&String::from_utf8_lossy(bytes)) else { return };
        _ = (saved.names(), saved.packages().count());
        for resource in &saved.resources {
            for bag in [&resource.inputs, &resource.outputs, &resource.replacement_trigger] {
                bag.decode().unwrap();
            }
        }
    });
}

/// The first line is a path of `ignoreChanges`, and the next two are old and new inputs.
pub fn path(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let Some(path) = lines.next().and_then(PropertyPath::parse) else { return };
    assert!(path.contains(&path) && path.overlaps(&path));
    let mut inputs = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    if let (Some(old), Some(mut new)) = (inputs.next(), inputs.next()) {
        path.reset(&old, &mut new);
    }
}

/// A `Pulumi.yaml` becomes a scenario, or is refused as bad input.
pub fn project(bytes: &[u8]) {
    // With either, it could name a file outside its folder.
    if bytes.contains(&b'/') || bytes.contains(&b'\\') || bytes.windows(2).any(|pair| pair == b"..") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("Pulumi.yaml");
    fs::write(&file, bytes).unwrap();
    let checked = Scenario::load(&file).and_then(|scenario| scenario.check_cells(&Variables::new()));
    assert!(matches!(checked, Ok(_) | Err(Error::BadInput(_))), "{checked:?}");
}

#[test]
fn each_target_takes_its_seeds() {
    let targets = [
        ("wire", wire as fn(&[u8])),
        ("interpolation", interpolation),
        ("manifest", manifest),
        ("scenario", scenario),
        ("log", log),
        ("goroutines", goroutines),
        ("traces", traces),
        ("state", state),
        ("path", path),
        ("project", project),
    ];
    for (name, target) in targets {
        let seeds = fs::read_dir(format!("{}/../fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let tried = seeds.map(|seed| target(&fs::read(seed.unwrap().path()).unwrap())).count();
        assert!(tried > 0, "{name} has no seed");
    }
}
