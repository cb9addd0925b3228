//! Holds our `.proto` files against the descriptors inside Pulumi's Go SDK.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use prost::Message;
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet, MethodDescriptorProto,
    field_descriptor_proto::Type,
};

use crate::tools;

/// What a set of files declares, by full name.
#[derive(Clone, Default)]
struct Protocol {
    methods: BTreeMap<String, MethodDescriptorProto>,
    messages: BTreeMap<String, DescriptorProto>,
    enums: BTreeMap<String, EnumDescriptorProto>,
}

impl Protocol {
    fn read(encoded: &[u8]) -> Self {
        let mut protocol = Self::default();
        for file in FileDescriptorSet::decode(encoded).unwrap().file {
            let scope = format!(".{}", file.package());
            protocol.add(&scope, &file.message_type, &file.enum_type);
            for service in &file.service {
                let path = |method: &MethodDescriptorProto| format!("{scope}.{}/{}", service.name(), method.name());
                protocol.methods.extend(service.method.iter().map(|method| (path(method), method.clone())));
            }
        }
        protocol
    }

    fn add(&mut self, scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|each| (format!("{scope}.{}", each.name()), each.clone())));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.insert(name, message.clone());
        }
    }

    fn ours() -> Self {
        Self::read(pulumi_stress_proto::DESCRIPTORS)
    }

    fn pulumis() -> Self {
        let output = Command::new(tools::find("pulumi-descriptors")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self::read(&output.stdout)
    }
}

/// Names are not on the wire, but only they can tell that two fields of one type are swapped.
fn words(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

fn shape(field: &FieldDescriptorProto) -> String {
    let presence = match field.oneof_index {
        Some(_) if field.proto3_optional() => " with presence",
        Some(_) => " in a oneof",
        None => "",
    };
    format!("{:?} {:?} {}{presence}", field.label(), field.r#type(), words(field.name()))
}

/// Walks both protocols side by side, since our nested and shared types have names of their own.
struct Comparison<'a> {
    ours: &'a Protocol,
    theirs: &'a Protocol,
    paired: BTreeSet<(&'a str, &'a str)>,
    differences: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn messages(&mut self, ours: &'a str, theirs: &'a str) {
        if !self.paired.insert((ours, theirs)) {
            return;
        }
        for field in &self.ours.messages[ours].field {
            let place = format!("{ours} field {}", field.number());
            match self.theirs.messages[theirs].field.iter().find(|other| other.number == field.number) {
                None => self.differences.push(format!("{place} is not in {theirs}")),
                Some(other) if shape(field) != shape(other) => {
                    self.differences.push(format!("{place} is {}, not {}", shape(field), shape(other)));
                }
                Some(other) if field.r#type() == Type::Message => self.messages(field.type_name(), other.type_name()),
                Some(other) if field.r#type() == Type::Enum => self.enums(field.type_name(), other.type_name()),
                Some(_) => {}
            }
        }
    }

    fn enums(&mut self, ours: &'a str, theirs: &'a str) {
        self.paired.insert((ours, theirs));
        for value in &self.ours.enums[ours].value {
            let other = self.theirs.enums[theirs].value.iter().find(|other| other.number == value.number);
            if !other.is_some_and(|other| other.name().ends_with(value.name())) {
                self.differences.push(format!("{ours} value {} is not {} in {theirs}", value.number(), value.name()));
            }
        }
    }
}

fn differences(ours: &Protocol, theirs: &Protocol) -> Vec<String> {
    let mut comparison = Comparison { ours, theirs, paired: BTreeSet::new(), differences: Vec::new() };
    let streams = |method: &MethodDescriptorProto| (method.client_streaming(), method.server_streaming());
    for (path, method) in &ours.methods {
        match theirs.methods.get(path).filter(|other| streams(method) == streams(other)) {
            Some(other) => {
                comparison.messages(method.input_type(), other.input_type());
                comparison.messages(method.output_type(), other.output_type());
            }
            None => comparison.differences.push(format!("Pulumi has no such method as {path}")),
        }
    }
    // Error details and callbacks travel as bytes, so no method leads to them.
    for name in ours.messages.keys().filter(|name| theirs.messages.contains_key(*name)) {
        comparison.messages(name, name);
    }
    let reached: BTreeSet<_> = comparison.paired.iter().map(|(name, _)| *name).collect();
    let unreached = ours.messages.keys().chain(ours.enums.keys()).filter(|name| !reached.contains(name.as_str()));
    comparison.differences.extend(unreached.map(|name| format!("{name} has no counterpart")));
    comparison.differences
}

#[test]
fn every_method_field_and_enum_value_that_we_declare_is_pulumis() {
    let differences = differences(&Protocol::ours(), &Protocol::pulumis());
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn the_comparison_notices_each_kind_of_difference() {
    fn fields<'a>(protocol: &'a mut Protocol, message: &str) -> &'a mut Vec<FieldDescriptorProto> {
        &mut protocol.messages.get_mut(&format!(".pulumirpc.{message}")).unwrap().field
    }
    let mistakes: [fn(&mut Protocol); 6] = [
        |ours| fields(ours, "Urns")[0].label = None,
        |ours| fields(ours, "CreateRequest")[0].set_type(Type::Bytes),
        |ours| fields(ours, "ErrorCause")[0].number = Some(2),
        |ours| ours.enums.get_mut(".pulumirpc.DiffChanges").unwrap().value[1].number = Some(2),
        |ours| ours.methods.get_mut(".pulumirpc.Engine/Log").unwrap().server_streaming = Some(true),
        |ours| drop(ours.messages.insert(".pulumirpc.Invented".into(), DescriptorProto::default())),
    ];
    let theirs = Protocol::pulumis();
    let already = differences(&Protocol::ours(), &theirs).len();
    for (index, mistake) in mistakes.into_iter().enumerate() {
        let mut ours = Protocol::ours();
        mistake(&mut ours);
        assert!(differences(&ours, &theirs).len() > already, "mistake {index} went unnoticed");
    }
}
