//! The keys of `builtin: echo`.

use model::{
    spec::{EVERY_PACKAGE, INSTALLED_SCHEMA, ProviderSource},
    timeline::{StandIn, Subject},
};
use serde_json::{Value, json};
use yaml::Mistake;

use super::{
    Stack,
    file::{self, Builtin},
    reader::Reader,
};

const SUBJECTS: [Subject; 3] = [Subject::Function, Subject::Component, Subject::Resource];

/// Takes them out of `keys`, in the form in which the provider reads them.
pub fn echo_settings(package: &str, keys: &mut file::Provider, reader: &mut Reader) -> Value {
    let node = &keys.node;
    if keys.builtin.is_none_or(|word| word.0 != Builtin::Echo) {
        for key in SUBJECTS.map(Subject::key).into_iter().chain(["schema", "log"]).filter(|key| node.get(key).is_some())
        {
            reader.report(Mistake::new(node.key_at(key), format!("only `builtin: echo` takes `{key}`")));
        }
        if package == EVERY_PACKAGE {
            reader.report(Mistake::new(node.at, "only `builtin: echo` can serve every package"));
        }
    }
    if package == EVERY_PACKAGE && node.get("config").is_some() {
        let mistake = Mistake::new(node.key_at("config"), "configuration is for one package");
        reader.report(mistake.help("give it under the scenario's own `config`, as `PACKAGE:KEY`"));
    }
    let mut settings = json!({
        "invokes": keys.invokes.take().unwrap_or_default(),
        "components": keys.components.take().unwrap_or_default(),
    });
    if let Some(outputs) = keys.outputs.take() {
        settings["outputs"] = json!(outputs);
    }
    for section in SUBJECTS.map(Subject::key) {
        for (token, _) in settings[section].as_object().into_iter().flatten().filter(|(_, canned)| !canned.is_object())
        {
            let at = node.get(section).unwrap_or(node).value_at(token);
            reader.report(Mistake::new(at, "a canned response is a map of properties"));
        }
    }
    for (key, given) in [("schema", keys.schema.take()), ("log", keys.log.take())] {
        let Some(given) = given else { continue };
        let path = reader.scenario.dir.join(&given);
        settings[key] = if key == "schema" && given == INSTALLED_SCHEMA {
            given.into()
        } else {
            if !path.is_file() {
                reader.report(Mistake::new(node.value_at(key), format!("there is no file {}", path.display())));
            }
            path.to_string_lossy().into()
        };
    }
    settings
}

/// A fact for each canned response of the stack's providers.
pub fn canned(stack: &Stack) -> Vec<StandIn> {
    let mut facts = Vec::new();
    for spec in stack.providers.values() {
        let ProviderSource::Echo(settings) = &spec.source else { continue };
        for subject in SUBJECTS {
            let tokens = settings[subject.key()].as_object().into_iter().flat_map(|all| all.keys());
            facts.extend(tokens.map(|token| StandIn::Canned { subject, token: token.clone() }));
        }
    }
    facts
}
