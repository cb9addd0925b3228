//! Where a request comes from: the line that made it, and the resource that it waited for.

use std::hash::BuildHasher;

use model::{timeline::RequestOrigin, urn};
use pulumi_stress_proto::Declaration;
use stacks::{Author, Frame, Sources};

use crate::Recorder;

impl Recorder {
    /// From now on, the program's files are named from its folder.
    pub fn locate_program(&self, sources: Sources) {
        *self.0.sources.lock() = Some(sources);
    }

    /// The `file:line` of the innermost of these frames that is the user's.
    pub fn site(&self, frames: impl IntoIterator<Item = Frame>) -> Option<String> {
        self.shorten(frames).nearest(Author::User).map(Frame::place)
    }

    /// Names the files of Python and Node frames as findings do.
    pub(crate) fn shorten(&self, frames: impl IntoIterator<Item = Frame>) -> stacks::Stack {
        match &*self.0.sources.lock() {
            Some(sources) => sources.shorten(frames),
            None => stacks::Stack(frames.into_iter().collect()),
        }
    }

    pub fn origin(&self, Declaration { positions, needs, provider, arguments }: Declaration) -> Box<RequestOrigin> {
        // The YAML language host sends lines of its own Go source, which are not the user's.
        let positions = positions.into_iter().filter(|(uri, _)| !uri.contains("/pkg/pulumiyaml/"));
        let frames = positions.filter_map(|(uri, line)| {
            let path = percent_encoding::percent_decode_str(uri.split_once("://")?.1).decode_utf8_lossy();
            Some(Frame::script("", &path, line.try_into().ok()?))
        });
        let needs = needs.into_iter().chain([urn::of_reference(provider)]);
        Box::new(RequestOrigin {
            site: self.site(frames).map(Into::into),
            after: self.with_history(|history| history.timing.finished_last(needs)),
            // The salt is this run's alone, so the hash gives no secret among the arguments away.
            arguments: arguments.map(|bytes| self.0.salt.hash_one(bytes)),
        })
    }
}
