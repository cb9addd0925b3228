//! What a request to the resource monitor says of the code that made it, and of what it waited for.

use crate::rpc::{
    ReadResourceRequest, RegisterResourceRequest, ResourceCallRequest, ResourceInvokeRequest, SourcePosition,
    StackTrace,
};

#[derive(Default)]
pub struct Declaration<'a> {
    /// File URIs with their lines: the one that the SDK takes for the user's, and then its stack, innermost first.
    pub positions: Vec<(&'a str, i32)>,
    /// The URNs of its parent and its dependencies.
    pub needs: Vec<&'a str>,
    /// A reference to its provider, or nothing.
    pub provider: &'a str,
    /// Only of a function.
    pub arguments: Option<&'a [u8]>,
}

impl<'a> Declaration<'a> {
    fn new(position: &'a Option<SourcePosition>, stack: &'a Option<StackTrace>, provider: &'a str) -> Self {
        let frames = stack.iter().flat_map(|stack| &stack.frames).filter_map(|frame| frame.pc.as_ref());
        let positions = position.iter().chain(frames).map(|position| (&*position.uri, position.line)).collect();
        Self { positions, provider, ..Self::default() }
    }

    fn needing(self, parent: &'a str, dependencies: &'a [String]) -> Self {
        Self { needs: dependencies.iter().map(String::as_str).chain([parent]).collect(), ..self }
    }
}

impl<'a> From<&'a RegisterResourceRequest> for Declaration<'a> {
    fn from(it: &'a RegisterResourceRequest) -> Self {
        Self::new(&it.source_position, &it.stack_trace, &it.provider).needing(&it.parent, &it.dependencies)
    }
}

impl<'a> From<&'a ReadResourceRequest> for Declaration<'a> {
    fn from(it: &'a ReadResourceRequest) -> Self {
        Self::new(&it.source_position, &it.stack_trace, &it.provider).needing(&it.parent, &it.dependencies)
    }
}

impl<'a> From<&'a ResourceInvokeRequest> for Declaration<'a> {
    fn from(it: &'a ResourceInvokeRequest) -> Self {
        let arguments = Some(it.args.as_deref().unwrap_or_default());
        Self { arguments, ..Self::new(&it.source_position, &it.stack_trace, &it.provider) }
    }
}

impl<'a> From<&'a ResourceCallRequest> for Declaration<'a> {
    fn from(it: &'a ResourceCallRequest) -> Self {
        Self::new(&it.source_position, &it.stack_trace, &it.provider)
    }
}
