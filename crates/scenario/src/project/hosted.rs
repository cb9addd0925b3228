//! What a scenario's `program` takes from its project: the stack's configuration and, for Pulumi YAML, the resources.

use model::{spec::ProviderSource, urn::DEFAULT_STACK};
use yaml::{Mistake, Span};

use super::{
    Problem, Project,
    config::{self, Decrypter},
    project_file, template,
};
use crate::{Stack, manifest::Manifests, reader::Reader};

/// Completes `stack`, and gives the number of resources that this adds. `at` is the place of `program`.
pub fn complete(stack: &mut Stack, at: Span, manifests: &mut Manifests, reader: &mut Reader) -> usize {
    try_complete(stack, at, manifests, reader).unwrap_or_else(|problem| {
        problem.report(at, reader);
        0
    })
}

fn try_complete(stack: &mut Stack, at: Span, manifests: &mut Manifests, reader: &mut Reader) -> Result<usize, Problem> {
    let file = stack.program.as_ref().and_then(|program| project_file(&program.dir));
    let project = file.map(|file| Project::read(&file)).transpose()?;
    if let (Some(project), Some(name)) = (&project, &stack.name) {
        let own = std::mem::take(&mut stack.config);
        stack.config = config::of_stack(project, name, &mut stack.stand_ins)?;
        stack.config.extend(own.into_iter().map(|(key, value)| (project.qualified(&key), value)));
    }
    let decrypter = Decrypter::new(project.as_ref(), stack.name.as_deref());
    for config in stack.providers.values_mut().map(|spec| &mut spec.config).chain([&mut stack.config]) {
        decrypter.reveal(config, &mut stack.stand_ins);
    }

    let has_own_runtime =
        stack.program.as_ref().is_some_and(|program| program.runtime.is_some() || program.language_host);
    let Some(project) = project.filter(|_| !has_own_runtime) else { return Ok(0) };
    let main = stack.program.as_ref().and_then(|program| Some(project.dir.join(program.main.as_ref()?)));
    let compiled = main.filter(|_| project.compiler().is_some());
    if let Some(gone) = compiled.as_ref().filter(|file| !file.is_file()) {
        return Err(Problem::Unreadable(format!("there is no compiled program {}", gone.display())));
    } else if compiled.is_none() && !project.is_plain_yaml() {
        return Ok(0);
    }
    if !stack.declarations.is_empty() {
        reader.report(Mistake::new(
            at,
            "a Pulumi YAML program cannot be used together with `resources` or an `fn::invoke`",
        ));
    }
    let name = stack.name.as_deref().unwrap_or(DEFAULT_STACK);
    let program = template::read(&project, compiled, name, &mut stack.config, manifests, reader)?;
    for spec in stack.providers.values_mut() {
        if let ProviderSource::Echo(settings) = &mut spec.source {
            settings["referred"] = program.referred.clone();
        }
    }
    (stack.program, stack.declarations) = (None, program.declarations);
    stack.project = project.name().map(Into::into);
    Ok(program.resources)
}
