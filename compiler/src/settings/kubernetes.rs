//! `kubernetes`: where in a cluster the user's sandboxes go. It permits nothing, so it is in no bundle.

use std::collections::BTreeMap;

use jsonc_parser::ast::Value;
use serde_json::{Value as Json, json};

use super::reader::Reader;
use super::setting::Setting;
use crate::diagnostic::{Diagnostic, Origin, Sourced};
use crate::value::{ClusterWord, ImageRef, MemorySize};

section! {
    pub struct Kubernetes {
        /// Where hole pushes the images for the cluster, such as `registry.example.com/team`.
        pub registry: Option<Sourced<ImageRef>>,
        /// The storage class of a sandbox's volume. Default: the cluster's.
        pub storage_class: Option<Sourced<ClusterWord>>,
        /// The size of a sandbox's volume. Default: 10g.
        pub volume_size: Option<Sourced<MemorySize>>,
        /// The labels that a sandbox's node must have.
        pub node_selector: BTreeMap<ClusterWord, Sourced<ClusterWord>>,
        /// The taints that a sandbox's node may have, written as in a pod.
        pub tolerations: Vec<Toleration>,
        /// The names of the Secrets with which nodes pull the images.
        pub image_pull_secrets: Vec<Sourced<ClusterWord>>,
    }
}

section! {
    pub struct Toleration {
        /// The taint's key.
        pub key: Option<Sourced<ClusterWord>>,
        /// `Equal` or `Exists`.
        pub operator: Option<Sourced<ClusterWord>>,
        /// The taint's value.
        pub value: Option<Sourced<ClusterWord>>,
        /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
        pub effect: Option<Sourced<ClusterWord>>,
    }
}

impl Setting for Vec<Toleration> {
    fn read(node: &Value, reader: &mut Reader) -> Option<Self> {
        let Value::Array(list) = node else {
            return reader.mismatch(node, "a list", format!("write `[{}]`", reader.written(node)));
        };
        Some(list.elements.iter().filter_map(|element| Setting::read(element, reader)).collect())
    }

    fn absorb(&mut self, later: Self) {
        self.extend(later);
    }

    fn to_canonical(&self) -> Option<Json> {
        (!self.is_empty()).then(|| self.iter().filter_map(Setting::to_canonical).collect())
    }

    fn schema() -> Json {
        json!({"type": "array", "items": Toleration::schema()})
    }
}

impl Kubernetes {
    /// The fields of a pod's spec that these settings give.
    pub(crate) fn pod_fields(&self) -> Json {
        let secrets: Vec<_> = self.image_pull_secrets.iter().map(|name| json!({"name": name.value})).collect();
        json!({
            "nodeSelector": self.node_selector.to_canonical(),
            "tolerations": self.tolerations.to_canonical(),
            "imagePullSecrets": Some(secrets).filter(|it| !it.is_empty()),
        })
    }

    /// A project could otherwise have the user's images pushed to a registry of its choice.
    pub(super) fn refuse_projects(&self) -> Option<Diagnostic> {
        let Self { registry, storage_class, volume_size, node_selector, tolerations, image_pull_secrets } = self;
        let taints = tolerations.iter().flat_map(|it| [&it.key, &it.operator, &it.value, &it.effect]).flatten();
        let words = storage_class.iter().chain(node_selector.values()).chain(taints).chain(image_pull_secrets);
        let others = registry.iter().map(|it| &it.origin).chain(volume_size.iter().map(|it| &it.origin));
        let origin: &Origin = words.map(|it| &it.origin).chain(others).find(|origin| origin.is_project())?;
        let error = Diagnostic::error("a project cannot set `kubernetes`: it describes your cluster");
        Some(error.at(origin).hint("move it to ~/.hole/settings.json"))
    }
}
