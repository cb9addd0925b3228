//! Builds a response: the inputs, with what is canned over them, and then what is recorded or else made up.

use model::{
    Seed,
    timeline::{StandIn, Subject},
};
use pulumi_stress_proto::{Bag, special};
use serde_json::{Map, Value};
use tonic::Status;

use super::{
    Echo,
    invent::{Inventor, WantedResource},
    lookups::Subscripts,
    names::Owner,
    types::{Token, Types},
};
use crate::bags;

/// Larger inputs are passed on undecoded, and so get nothing added inside them.
const LARGEST_DECODED: usize = 256 << 10;

/// What a response is for.
pub struct Request<'a> {
    pub subject: Subject,
    pub token: &'a str,
    /// A resource's URN and name.
    pub resource: Option<(&'a str, &'a str)>,
    pub inputs: Bag,
    /// Outputs that the resource has already, and that are not its old inputs.
    pub kept: Map<String, Value>,
    /// Whatever is added is unknown, as in the preview of a Create.
    pub hides: bool,
}

impl Echo {
    pub(super) fn respond(&self, request: Request) -> Result<Bag, Status> {
        let Request { subject, token, resource, ref inputs, hides, .. } = request;
        let canned = self.settings.canned(subject, token);
        let signature = self.types.lock().signature(token, subject == Subject::Function);
        let mut recorded = resource.and_then(|(urn, _)| self.recorded.resource(urn));
        let tell = |fact| self.report.tell(token, fact);
        let referred = self.referred(token);
        let has_types = signature.is_some() || !referred.is_empty();
        if resource.is_some() && canned.is_none() && recorded.is_none() && !has_types && request.kept.is_empty() {
            tell(StandIn::Untyped { subject, token: token.into() });
            return Ok(request.inputs);
        }

        let decoded = (inputs.bytes().len() <= LARGEST_DECODED).then(|| inputs.decode().ok()).flatten();
        let given =
            decoded.unwrap_or_else(|| inputs.root().members().map(|(key, _)| (key.into(), true.into())).collect());
        let mut outputs = given.clone();
        if let Some(canned) = canned {
            tell(StandIn::CannedUsed { subject, token: token.into() });
            merge(&mut outputs, canned, true, hides && subject == Subject::Resource);
        }
        merge(&mut outputs, &request.kept, false, false);
        if resource.is_none() {
            recorded = self.recorded.call(token, &given);
        }
        if let Some(recorded) = recorded {
            tell(StandIn::Recorded { token: token.into() });
            merge(&mut outputs, recorded, false, hides);
        } else if has_types {
            let mut arguments = Value::from(if resource.is_none() { given.clone() } else { Map::new() });
            arguments.sort_all_objects();
            let identity = resource.map_or_else(|| arguments.to_string(), |(urn, _)| urn.to_owned());
            let seed = Seed::new(self.settings.seed).with(token).with(identity);
            let sample = self.with_inventor(&request, |inventor| {
                let mut made = signature.map(|known| inventor.complete(&known, &mut outputs, seed)).unwrap_or_default();
                made.extend(referred.iter().filter_map(|path| inventor.reach(path, &mut outputs, seed)));
                made
            });
            if !sample.is_empty() {
                tell(StandIn::MadeUp { subject, token: token.into(), sample });
            }
        } else if canned.is_none() {
            tell(StandIn::Untyped { subject, token: token.into() });
        }
        outputs.retain(|key, value| given.get(key) != Some(value));
        bags::overlaid(inputs, &Bag::encode(&outputs))
    }

    /// The program may have spelt the token in a short form, which the schema has since expanded.
    fn referred(&self, token: &str) -> Vec<&Vec<Value>> {
        let wanted = Token::new(token);
        let module = |token: &Token| token.module.split('/').next().map(str::to_owned);
        let is_wanted =
            |one: Token| (one.package, one.name, module(&one)) == (wanted.package, wanted.name, module(&wanted));
        self.settings
            .referred
            .iter()
            .filter(|(one, _)| is_wanted(Token::new(one)))
            .flat_map(|(_, paths)| paths)
            .collect()
    }

    /// The outputs of a component that are resources, and that neither the program nor the scenario has given.
    pub(super) fn wanted_resources(&self, request: &Request) -> Vec<WantedResource> {
        let Some(real) = &self.settings.real_packages else { return Vec::new() };
        let Some(signature) = self.types.lock().signature(request.token, false) else { return Vec::new() };
        let canned = self.settings.canned(request.subject, request.token);
        let is_open = |wanted: &WantedResource| {
            let given = bags::property(&request.inputs, &wanted.key).unwrap_or_default();
            special::signature(given.get(0).unwrap_or(&given)) != Some(special::REFERENCE)
                && canned.is_none_or(|canned| !canned.contains_key(&wanted.key))
                && !real.iter().any(|package| package == Token::new(&wanted.token).package)
        };
        let wanted = self.with_inventor(request, |inventor| inventor.wanted_resources(&signature));
        wanted.into_iter().filter(is_open).collect()
    }

    pub(super) fn owner<'a>(&'a self, token: &'a str, name: Option<&'a str>) -> Owner<'a> {
        let (account, region) = (Seed::new(self.settings.seed).with("account"), self.region.get().map(String::as_str));
        Owner { token: Token::new(token), name, account, region }
    }

    fn with_inventor<T>(&self, request: &Request, work: impl FnOnce(&mut Inventor) -> T) -> T {
        let owner = self.owner(request.token, request.resource.map(|(_, name)| name));
        let types: &mut Types = &mut self.types.lock();
        let subscripts =
            self.subscripts.get_or_init(|| self.settings.program.as_deref().map(Subscripts::of).unwrap_or_default());
        work(&mut Inventor { types, subscripts, owner, hides: request.hides })
    }
}

/// Adds `extra` to `outputs`, going into the objects that both have. Where both have a value, `replaces` decides.
fn merge(outputs: &mut Map<String, Value>, extra: &Map<String, Value>, replaces: bool, hides: bool) {
    let is_plain = |object: &Map<String, Value>| !object.contains_key(special::SIGNATURE);
    for (key, value) in extra {
        match (outputs.get_mut(key), value) {
            (Some(Value::Object(present)), Value::Object(extra)) if is_plain(present) && is_plain(extra) => {
                merge(present, extra, replaces, hides);
            }
            (Some(present), _) if !replaces && !present.is_null() => {}
            _ => _ = outputs.insert(key.clone(), if hides { special::unknown() } else { value.clone() }),
        }
    }
}
