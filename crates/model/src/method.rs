//! The methods of Pulumi's protocol.

use std::{cmp::Ordering, collections::BTreeSet, fmt, sync::Mutex};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        /// A gRPC method. It is stored and ordered by its name. Where two services share a name, all but the
        /// provider's carry their service: `ResourceMonitor/Invoke`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $($variant,)*
            /// One that only a log or a stack names. [`Method::named`] makes it.
            Other(&'static str),
        }

        impl Method {
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }

            pub fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Other(interned(name)),
                }
            }
        }
    };
}

methods! {
    // A provider serves these.
    Handshake = "Handshake",
    Attach = "Attach",
    GetPluginInfo = "GetPluginInfo",
    Parameterize = "Parameterize",
    GetSchema = "GetSchema",
    CheckConfig2 = "CheckConfig2",
    CheckConfig = "CheckConfig",
    DiffConfig = "DiffConfig",
    Configure = "Configure",
    Check = "Check",
    Diff = "Diff",
    Create = "Create",
    Read = "Read",
    Update = "Update",
    Delete = "Delete",
    Invoke = "Invoke",
    Call = "Call",
    Construct = "Construct",
    Cancel = "Cancel",
    // The resource monitor serves these.
    GetDeploymentInfo = "GetDeploymentInfo",
    SupportsFeature = "SupportsFeature",
    RegisterPackage = "RegisterPackage",
    RegisterResource = "RegisterResource",
    RegisterResourceOutputs = "RegisterResourceOutputs",
    ReadResource = "ReadResource",
    ExistsResource = "ExistsResource",
    RegisterStackTransform = "RegisterStackTransform",
    RegisterStackInvokeTransform = "RegisterStackInvokeTransform",
    RegisterResourceHook = "RegisterResourceHook",
    RegisterErrorHook = "RegisterErrorHook",
    SignalAndWaitForShutdown = "SignalAndWaitForShutdown",
    MonitorInvoke = "ResourceMonitor/Invoke",
    MonitorCall = "ResourceMonitor/Call",
    // A program's transform or hook.
    Callback = "Callbacks/Invoke",
    // A language host serves these.
    GetRequiredPlugins = "GetRequiredPlugins",
    GetRequiredPackages = "GetRequiredPackages",
    Run = "Run",
    // A load's Check, Create, Update and Delete of one object, counted as one call.
    Cycle = "cycle",
}

impl Method {
    /// Whether it makes calls of its own and waits for them, so that it is slow or fails whenever one of those does.
    pub fn waits_for_other_calls(self) -> bool {
        matches!(self, Self::Construct | Self::Call)
    }

    /// Whether the engine sends it to a provider before the first call about a resource.
    pub fn is_startup(self) -> bool {
        use Method::*;
        matches!(self, Handshake | Attach | GetPluginInfo | Parameterize | GetSchema)
            || matches!(self, CheckConfig2 | CheckConfig | DiffConfig | Configure)
    }

    /// Whether the engine's `parallel` limits it.
    pub fn takes_a_worker(self) -> bool {
        matches!(self, Self::Create | Self::Read | Self::Update | Self::Delete)
    }

    /// Whether it sets a process up or shuts it down, and is no part of its work.
    pub fn is_setup_or_shutdown(self) -> bool {
        use Method::*;
        matches!(self, Handshake | Attach | GetPluginInfo | CheckConfig2 | CheckConfig | DiffConfig | Cancel)
            || matches!(self, SupportsFeature | GetDeploymentInfo | RegisterPackage)
            || matches!(self, RegisterResourceOutputs | SignalAndWaitForShutdown)
    }

    /// It changes a resource, and may wait for that to settle.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Delete)
    }
}

/// Each distinct name is kept once, until the process ends, so that a method can be copied.
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().expect("nothing panics while it holds this lock");
    let kept = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(kept);
    kept
}

impl Ord for Method {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Method {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

impl Serialize for Method {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Method {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::named(&String::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_stored_by_its_name_whether_or_not_it_is_known() {
        let stored = r#"["Create","ResourceMonitor/Invoke","Analyzer/Analyze"]"#;
        let methods: Vec<Method> = serde_json::from_str(stored).unwrap();
        assert_eq!(methods, [Method::Create, Method::MonitorInvoke, Method::Other("Analyzer/Analyze")]);
        assert_eq!(serde_json::to_string(&methods).unwrap(), stored);
    }
}
