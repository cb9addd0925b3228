//! Lets a program's transforms rewrite a request before the engine acts on it.

use std::sync::Arc;

use model::urn::Urn;
use pulumi_stress_proto::{Bag, rpc::*, special};
use serde_json::Value;

use super::{
    Failed,
    callbacks::{Callbacks, Function},
    marshal,
};
use crate::rpc::Line;

impl Callbacks {
    /// Applies the resource's own transforms, then its ancestors', then the stack's.
    pub(super) async fn transform(
        &self,
        line: &Arc<Line>,
        urn: &Urn,
        request: &mut RegisterResourceRequest,
    ) -> Result<(), Failed> {
        let own = request.transforms.drain(..).map(|callback| Function { line: line.clone(), callback });
        let mut functions: Vec<_> = own.collect();
        {
            let mut by_resource = self.transforms.lock();
            functions.extend(by_resource.get(request.parent.as_str()).cloned().unwrap_or_default());
            // A remote component comes here twice. Its children get the transforms of the first time, the program's.
            if !functions.is_empty() {
                by_resource.entry(urn.clone()).or_insert_with(|| functions.clone());
            }
        }
        functions.extend(self.stack_transforms.lock().iter().cloned());
        if functions.is_empty() {
            return Ok(());
        }

        let mut asked = TransformRequest {
            r#type: request.r#type.clone(),
            name: request.name.clone(),
            custom: request.custom,
            parent: request.parent.clone(),
            properties: Bag::from(request.object.take()).field(),
            options: Some(options_of(request)),
        };
        for function in &functions {
            let response: TransformResponse = self.call(function, urn, &asked).await?;
            (asked.properties, asked.options) =
                (response.properties.or(asked.properties), response.options.or(asked.options));
        }
        let properties = Bag::from(asked.properties);
        request.object = properties.field();
        apply_options(asked.options.unwrap_or_default(), request);
        add_dependencies(&properties, request)
    }

    pub(super) async fn transform_invoke(&self, request: &mut ResourceInvokeRequest) -> Result<(), Failed> {
        let functions = self.invoke_transforms.lock().clone();
        for function in &functions {
            let options =
                TransformInvokeOptions { provider: request.provider.clone(), version: request.version.clone() };
            let args = Bag::from(request.args.clone()).field();
            let asked = TransformInvokeRequest { token: request.tok.clone(), args, options: Some(options) };
            let response: TransformInvokeResponse = self.call(function, &request.tok.as_str().into(), &asked).await?;
            request.args = response.args.or(asked.args);
            if let Some(options) = response.options {
                (request.provider, request.version) = (options.provider, options.version);
            }
        }
        Ok(())
    }
}

fn options_of(request: &RegisterResourceRequest) -> TransformResourceOptions {
    let request = request.clone();
    TransformResourceOptions {
        delete_before_replace: (request.delete_before_replace || request.delete_before_replace_defined)
            .then_some(request.delete_before_replace),
        depends_on: request.dependencies,
        protect: request.protect,
        ignore_changes: request.ignore_changes,
        replace_on_changes: request.replace_on_changes,
        version: request.version,
        aliases: request.aliases,
        provider: request.provider,
        custom_timeouts: request.custom_timeouts,
        retain_on_delete: request.retain_on_delete,
        deleted_with: request.deleted_with,
        additional_secret_outputs: request.additional_secret_outputs,
        providers: request.providers,
        hooks: request.hooks,
        import: request.import_id,
        replace_with: request.replace_with,
    }
}

fn apply_options(options: TransformResourceOptions, request: &mut RegisterResourceRequest) {
    *request = RegisterResourceRequest {
        delete_before_replace: options.delete_before_replace.unwrap_or_default(),
        delete_before_replace_defined: options.delete_before_replace.is_some(),
        dependencies: options.depends_on,
        protect: options.protect,
        ignore_changes: options.ignore_changes,
        replace_on_changes: options.replace_on_changes,
        version: options.version,
        aliases: options.aliases,
        provider: options.provider,
        custom_timeouts: options.custom_timeouts,
        retain_on_delete: options.retain_on_delete,
        deleted_with: options.deleted_with,
        additional_secret_outputs: options.additional_secret_outputs,
        providers: options.providers,
        hooks: options.hooks,
        import_id: options.import,
        replace_with: options.replace_with,
        ..std::mem::take(request)
    };
}

/// A transform names the dependencies of the values that it adds inside those values.
fn add_dependencies(properties: &Bag, request: &mut RegisterResourceRequest) -> Result<(), Failed> {
    if marshal::marks(properties).output {
        for (key, value) in properties.decode()? {
            let outputs =
                special::descendants(&value).filter(|value| special::signature(value) == Some(special::OUTPUT));
            let urns =
                outputs.filter_map(|output| output["dependencies"].as_array()).flatten().filter_map(Value::as_str);
            request.property_dependencies.entry(key).or_default().urns.extend(urns.map(Into::into));
        }
    }
    Ok(())
}
