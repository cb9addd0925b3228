//! Finds a resource's old state, which may be under an earlier URN.

use std::{collections::HashMap, sync::Arc};

use model::urn::{self, Urn};
use pulumi_stress_proto::rpc::alias::{Alias, spec::Parent};

use super::{
    Change, Deployment, Failed,
    registrations::Registrations,
    state::{Goal, State},
};

impl Deployment {
    /// The resource as the last step left it. It keeps its old URN until its registration is done.
    pub(super) fn old_state(&self, urn: &Urn, goal: &Goal) -> Result<Option<Arc<State>>, Failed> {
        let (registrations, snapshot) = (&mut *self.registrations.lock(), self.snapshot());
        if let Some(other) = registrations.renamed.get(urn) {
            return Err(Failed::Invalid(format!("{urn} is also an alias of {other}")));
        }
        let mut old = snapshot.current.get(urn);
        if old.is_none() {
            for alias in self.aliases(goal, registrations) {
                if let Some(other) = registrations.renamed.get(&alias) {
                    return Err(Failed::Invalid(format!("{alias} is an alias of both {other} and {urn}")));
                }
                old =
                    snapshot.current.get(&alias).filter(|_| registrations.planned.get(&alias) != Some(&Change::Create));
                if old.is_none() {
                    continue;
                }
                if registrations.registered.contains_key(&alias) {
                    return Err(Failed::Invalid(format!(
                        "{alias} is an alias of {urn}, and also a resource of its own"
                    )));
                }
                registrations.renamed.insert(alias.clone(), urn.clone());
                registrations.old_urns.insert(urn.clone(), alias);
                break;
            }
        }
        if let Some(old) = old.filter(|_| urn::is_provider(urn)) {
            registrations.old_providers.insert(old.urn.clone(), old.clone());
        }
        Ok(old.cloned())
    }

    /// The goal's own aliases, and then those that follow from its parent's old URN.
    pub(super) fn aliases(&self, goal: &Goal, Registrations { old_urns, successors, .. }: &Registrations) -> Vec<Urn> {
        let own = goal.aliases.iter().filter_map(|alias| Some(self.alias_urn(alias.alias.as_ref()?, goal, old_urns)));
        let mut aliases: Vec<_> = own.collect();
        if let Some((parent, old_parent)) = goal.links.parent.as_ref().and_then(|parent| old_urns.get_key_value(parent))
        {
            let earlier = aliases.iter().map(|alias| (urn::type_of(alias), urn::name_of(alias)));
            let inherited = [(&*goal.type_token, &*goal.name)].into_iter().chain(earlier).map(|(type_token, name)| {
                // A child named after its parent follows the parent's change of name.
                let rest = name.strip_prefix(urn::name_of(parent));
                let name = rest.map_or(name.to_owned(), |rest| format!("{}{rest}", urn::name_of(old_parent)));
                self.urn(Some(old_parent), type_token, &name)
            });
            aliases.extend(Vec::from_iter(inherited));
        }
        aliases.into_iter().map(|alias| successors.get(&alias).cloned().unwrap_or(alias)).collect()
    }

    fn alias_urn(&self, alias: &Alias, goal: &Goal, old_urns: &HashMap<Urn, Urn>) -> Urn {
        fn or<'a>(part: &'a str, current: &'a str) -> &'a str {
            if part.is_empty() { current } else { part }
        }
        let spec = match alias {
            Alias::Urn(urn) => return urn.as_str().into(),
            Alias::Spec(spec) => spec,
        };
        let parent = match &spec.parent {
            Some(Parent::NoParent(true)) => None,
            Some(Parent::ParentUrn(parent)) if !parent.is_empty() => {
                Some(old_urns.get(parent.as_str()).map_or(parent.as_str(), |old| old))
            }
            _ => goal.links.parent.as_deref(),
        };
        let (stack, project) = (or(&spec.stack, &self.engine.stack_name), or(&spec.project, &self.engine.project));
        urn::new(stack, project, parent, or(&spec.r#type, &goal.type_token), or(&spec.name, &goal.name))
    }

    /// At the end of a step, makes what is left of the old state refer to renamed resources by their new URNs.
    pub(super) fn follow_renames(&self) {
        let registrations = self.registrations.lock();
        let renamed = |urn: &str| registrations.renamed.get(urn).filter(|new| registrations.get(new).is_some());
        if registrations.renamed.is_empty() {
            return;
        }
        self.snapshot().rewrite(|state| {
            let mut state = state.with_links(|urn| Some(renamed(urn).unwrap_or(urn).clone()));
            state.urn = renamed(&state.urn).unwrap_or(&state.urn).clone();
            if let Some((provider, id)) = state.provider.as_deref().and_then(|reference| reference.rsplit_once("::"))
                && let Some(provider) = renamed(provider)
            {
                state.provider = Some(format!("{provider}::{id}").into());
            }
            state
        });
    }
}

impl State {
    /// With each URN in its links and options replaced by what `change` gives. None drops the link.
    pub(super) fn with_links(&self, change: impl Fn(&Urn) -> Option<Urn>) -> State {
        let mut state = self.clone();
        let State { links, options, .. } = &mut state;
        links.parent = links.parent.as_ref().and_then(&change);
        // A list that does not change stays shared.
        for list in
            links.dependencies.iter_mut().filter(|list| list.iter().any(|urn| change(urn).as_ref() != Some(urn)))
        {
            *list = list.iter().filter_map(&change).collect();
        }
        links.by_input.values_mut().for_each(|urns| *urns = urns.iter().filter_map(&change).collect());
        if options.deleted_with.is_some() || !options.replace_with.is_empty() {
            let options = Arc::make_mut(options);
            options.deleted_with = options.deleted_with.as_ref().and_then(&change);
            let leaders = options.replace_with.iter().filter_map(|urn| change(&urn.as_str().into()));
            options.replace_with = leaders.map(|urn| urn.to_string()).collect();
        }
        state
    }
}
