//! One small package, as each language's SDK and as a schema. All four must give the same outputs.

use std::collections::BTreeMap;

use model::Seed;
use serde_json::{Map, json};

use super::*;
use crate::echo::{invent::Inventor, names::Owner};

const CLUSTER: &str = "cloud:compute/cluster:Cluster";
const ZONES: &str = "cloud:index/getZones:getZones";
const NETWORK: &str = "cloud:net/network:Network";

fn written(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[track_caller]
fn assert_describes_the_package(mut types: Types) {
    let mut complete = |token, name: Option<&'static str>, hides| {
        let signature = types.signature(token, name.is_none()).unwrap();
        let owner = Owner { token: Token::new(token), name, account: Seed::new(1), region: None };
        let mut inventor = Inventor { types: &mut types, subscripts: &Default::default(), owner, hides };
        let mut outputs = Map::new();
        inventor.complete(&signature, &mut outputs, Seed::new(1));
        let wanted: Vec<_> =
            inventor.wanted_resources(&signature).into_iter().map(|one| (one.key, one.token)).collect();
        (Value::from(outputs), wanted)
    };
    let (cluster, wanted) = complete(CLUSTER, Some("main"), false);
    let keys: Vec<_> = cluster.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["authority", "labels"], "an optional input stays out");
    assert_eq!((&cluster["authority"]["ports"], &cluster["labels"]), (&json!([443]), &json!({})));
    assert!(cluster["authority"]["issuerUrl"].as_str().unwrap().starts_with("https://main-"));
    assert_eq!(cluster["authority"].get("parent"), None, "a recursive type ends");
    assert_eq!(wanted, [("network".to_owned(), NETWORK.to_owned())]);
    assert!(pulumi_stress_proto::special::is_unknown(&complete(CLUSTER, Some("main"), true).0["authority"]));
    assert_eq!(complete(ZONES, None, false).0, json!({"names": ["us-east-1a", "us-east-1b", "us-east-1c"]}));
    assert!(types.signature("cloud:compute/disk:Disk", false).is_none());
}

#[test]
fn an_argument_comes_back_in_its_declared_type() {
    let fields = [
        ("latest", Shape::Bool),
        ("port", Shape::Number),
        ("size", Shape::Number),
        ("name", Shape::Text),
        ("ids", Shape::Map),
    ];
    let signature = Signature::new(None, fields.map(|(name, shape)| Field::new(name, shape, true)).into());
    let owner = Owner { token: Token::new(ZONES), name: None, account: Seed::new(1), region: None };
    let mut outputs =
        serde_json::from_value(json!({"latest": "true", "port": "80", "size": "50%", "name": "1", "ids": ["a"]}))
            .unwrap();
    let mut inventor = Inventor { types: &mut Types::default(), subscripts: &Default::default(), owner, hides: false };
    inventor.complete(&signature, &mut outputs, Seed::new(1));
    assert_eq!(Value::from(outputs), json!({"latest": true, "port": 80, "size": "50%", "name": "1", "ids": {"a": {}}}));
}

#[test]
fn reads_a_schema() {
    let authority = json!({"$ref": "#/types/cloud:compute%2FAuthority:Authority"});
    let schema = json!({
        "resources": {CLUSTER: {
            "inputProperties": {"note": {"type": "string"}},
            "properties": {
                "authority": authority,
                "labels": {"type": "object"},
                "network": {"$ref": "#/resources/cloud:net%2Fnetwork:Network"},
                "note": {"type": "string"},
            },
        }},
        "functions": {ZONES: {"outputs": {"properties": {"names": {"type": "array", "items": {"type": "string"}}}}}},
        "types": {"cloud:compute/Authority:Authority": {"properties": {
            "issuerUrl": {"type": "string"},
            "parent": authority,
            "ports": {"type": "array", "items": {"type": "integer"}},
        }}},
    });
    assert_describes_the_package(Types::new(Some(serde_json::from_str(&schema.to_string()).unwrap()), None));
}

#[test]
fn reads_typescript_declarations() {
    let cluster = r#"import * as outputs from "../types/output";
import * as other from "@acme/cloud";
/**
 * export declare class Cluster is { described here.
 */
export declare class Cluster extends pulumi.CustomResource {
    static get(name: string, state?: ClusterState): Cluster;
    readonly authority: pulumi.Output<outputs.compute.Authority>;
    /**
     * Keys; and } values.
     */
    readonly labels: pulumi.Output<{
        [key: string]: string;
    }>;
    readonly network: pulumi.Output<other.net.Network | undefined>;
    readonly note: pulumi.Output<string | undefined>;
    constructor(name: string, args: ClusterArgs);
}
export interface ClusterArgs {
    note?: pulumi.Input<string>;
}
"#;
    let outputs = "export declare namespace other {\n    interface Authority {\n        wrong: string;\n    }\n}
export declare namespace compute {
    interface Authority {
        issuerUrl: string;
        parent?: outputs.compute.Authority;
        ports?: number[];
    }
}\n";
    let folder = written(&[
        ("@acme/cloud/package.json", r#"{"pulumi": {"name": "cloud"}}"#),
        ("@acme/cloud/compute/cluster.d.ts", cluster),
        ("@acme/cloud/types/output.d.ts", outputs),
        ("@acme/cloud/getZones.d.ts", "export interface GetZonesResult {\n    readonly names: string[];\n}\n"),
        ("@acme/cloud/net/network.js", &format!("alias('cloud:old:Network');\nNetwork.__pulumiType = '{NETWORK}';")),
    ]);
    assert_describes_the_package(Types::new(None, Some(SdkFolders::Node(vec![folder.path().into()]))));
}

#[test]
fn reads_python_annotations() {
    let class = |heading: &str, getters: &[(&str, &str, &str)]| {
        let getter = |(spelt, name, returned): &(&str, &str, &str)| {
            format!("    @property\n    @pulumi.getter{spelt}\n    def {name}(self) -> {returned}:\n        pass\n\n")
        };
        format!("class {heading}:\n{}", getters.iter().map(getter).collect::<String>())
    };
    let cluster = class("ClusterArgs", &[("", "note", "Optional[pulumi.Input[str]]")])
        + &class(
            "Cluster(pulumi.CustomResource)",
            &[
                ("", "authority", "pulumi.Output['outputs.Authority']"),
                ("", "labels", "pulumi.Output[Mapping[str, _builtins.str]]"),
                ("", "network", "pulumi.Output[Optional['_net.Network']]"),
                ("", "note", "pulumi.Output[Optional[_builtins.str]]"),
            ],
        );
    let authority = class(
        "Authority(dict)",
        &[
            ("(name=\"issuerUrl\")", "issuer_url", "_builtins.str"),
            ("", "parent", "Optional['outputs.Authority']"),
            ("", "ports", "Optional[Sequence[int]]"),
        ],
    );
    let folder = written(&[
        ("pulumi_cloud/_utilities.py", ""),
        ("pulumi_cloud/compute/cluster.py", &cluster),
        ("pulumi_cloud/compute/outputs.py", &authority),
        ("pulumi_cloud/get_zones.py", &class("GetZonesResult", &[("", "names", "Sequence[str]")])),
        ("pulumi_cloud/net/network.py", &format!("super(Network, __self__).__init__(\n    '{NETWORK}',")),
    ]);
    assert_describes_the_package(Types::new(None, Some(SdkFolders::Python(vec![folder.path().into()]))));
}

#[test]
fn reads_go_structs() {
    let cluster = r#"import (
	"example.com/cloud/net"
)

type Cluster struct {
	pulumi.CustomResourceState

	// Who signs.
	Authority AuthorityOutput        `pulumi:"authority"`
	Labels    pulumi.StringMapOutput `pulumi:"labels"`
	Network   net.NetworkOutput      `pulumi:"network"`
	Note      pulumi.StringPtrOutput `pulumi:"note"`
}

var err = ctx.RegisterResource("cloud:compute/cluster:Cluster", name)

type clusterArgs struct {
	Note *string `pulumi:"note"`
}
"#;
    let types = "\ntype Authority struct {\n\tIssuerUrl string `pulumi:\"issuerUrl\"`\n\
                 \tParent *Authority `pulumi:\"parent\"`\n\tPorts []int `pulumi:\"ports\"`\n}\n";
    let zones = format!(
        "ctx.Invoke(\"{ZONES}\", args)\ntype LookupZonesResult struct {{\n\tNames []string `pulumi:\"names\"`\n}}\n"
    );
    let folder = written(&[
        ("compute/cluster.go", cluster),
        ("compute/pulumiTypes.go", types),
        ("getZones.go", &zones),
        ("net/network.go", &format!("ctx.RegisterResource(\"{NETWORK}\", name)")),
    ]);
    let packages = ["", "compute", "net"].map(|name| (format!("example.com/cloud/{name}"), folder.path().join(name)));
    assert_describes_the_package(Types::new(None, Some(SdkFolders::Go(BTreeMap::from(packages)))));
}
