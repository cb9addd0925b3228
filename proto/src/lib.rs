//! Pulumi's plugin protocol, with property bags kept in wire form.
//!
//! Every `google.protobuf.Struct` field of the generated messages is an `Option<Bytes>`. Wrap it in a [`Bag`] to
//! measure it, look inside or build a tree; pass it on untouched otherwise.
//!
//! This crate serves `pulumi-stress`, and changes with it.

mod bag;
mod declaration;
pub mod special;
mod status;

pub use bag::{Bag, MAX_TREE_DEPTH, Malformed, Marks, Node, Scan, extend_path};
pub use declaration::Declaration;
pub use status::{detail, with_detail};

/// The services and messages of package `pulumirpc`.
#[allow(clippy::all)]
pub mod rpc {
    include!(concat!(env!("OUT_DIR"), "/pulumirpc.rs"));
    include!(concat!(env!("OUT_DIR"), "/carriers.rs"));
}

/// The schema loader, of package `codegen`.
#[allow(clippy::all)]
pub mod loader {
    include!(concat!(env!("OUT_DIR"), "/codegen.rs"));
}

/// gRPC's health service.
#[allow(clippy::all)]
pub mod health {
    include!(concat!(env!("OUT_DIR"), "/grpc.health.v1.rs"));
}

/// The largest message that Pulumi's engine and SDKs receive.
pub const MAX_MESSAGE_BYTES: usize = 400 * 1024 * 1024;

/// Our `.proto` files as an encoded `FileDescriptorSet`, with bags still declared as `Struct`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A message that may carry property bags.
pub trait Carrier: prost::Message {
    /// Visits each bag that is present, with the name of its field.
    fn each_bag(&self, _visit: &mut dyn FnMut(&'static str, &bytes::Bytes)) {}

    /// Only a request about a resource or function to the resource monitor has one.
    fn declaration(&self) -> Option<Declaration<'_>> {
        None
    }
}

impl Carrier for () {}
