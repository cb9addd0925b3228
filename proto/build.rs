//! Generates the services, with every `google.protobuf.Struct` and `Value` field as undecoded bytes.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use prost::Message;
use prost_types::{DescriptorProto, FieldDescriptorProto, OneofDescriptorProto, field_descriptor_proto::Type};

const FILES: [&str; 6] =
    ["provider.proto", "monitor.proto", "engine.proto", "errors.proto", "loader.proto", "health.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut descriptors = protox::compile(FILES, ["proto"])?;
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut carriers = String::new();
    for file in descriptors.file.iter_mut().filter(|file| file.package() == "pulumirpc") {
        for message in &mut file.message_type {
            write_carrier(&mut carriers, message)?;
            bags_to_bytes(message);
        }
    }
    fs::write(out.join("carriers.rs"), carriers)?;

    tonic_prost_build::configure()
        .bytes(".")
        // Sorted maps make equal requests equal bytes.
        .btree_map(".")
        .generate_default_stubs(true)
        .compile_fds(descriptors)?;
    Ok(())
}

fn is_bag(field: &FieldDescriptorProto) -> bool {
    field.type_name() == ".google.protobuf.Struct"
}

/// A nested message and `optional bytes` look the same on the wire.
fn bags_to_bytes(message: &mut DescriptorProto) {
    for field in message.field.iter_mut().filter(|field| is_bag(field) || field.type_name() == ".google.protobuf.Value")
    {
        field.set_type(Type::Bytes);
        field.type_name = None;
        field.proto3_optional = Some(true);
        field.oneof_index = Some(message.oneof_decl.len() as i32);
        message.oneof_decl.push(OneofDescriptorProto { name: Some(format!("_{}", field.name())), options: None });
    }
}

fn write_carrier(code: &mut String, message: &DescriptorProto) -> std::fmt::Result {
    let bags: Vec<_> = message.field.iter().filter(|field| is_bag(field)).map(|field| field.name()).collect();
    writeln!(code, "impl crate::Carrier for {} {{", message.name())?;
    if !bags.is_empty() {
        writeln!(code, "fn each_bag(&self, visit: &mut dyn FnMut(&'static str, &::bytes::Bytes)) {{")?;
        for name in bags {
            writeln!(code, "if let Some(bag) = &self.r#{name} {{ visit({name:?}, bag); }}")?;
        }
        writeln!(code, "}}")?;
    }
    if message.field.iter().any(|field| field.name() == "source_position") {
        writeln!(code, "fn declaration(&self) -> Option<crate::Declaration<'_>> {{ Some(self.into()) }}")?;
    }
    writeln!(code, "}}")
}
