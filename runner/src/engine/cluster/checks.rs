//! What `hole doctor` asks of a cluster. Each gives what it has found.

use anyhow::{Context, Result, ensure};
use hole_compiler::bind::{Deployment, Site};
use hole_compiler::spec::{self, GATEWAY};
use hole_compiler::target::kubernetes::{self as target, Placement, access};
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::Api;

use super::Cluster;
use crate::engine::{Engine, at_once};
use crate::ui;

impl Cluster {
    pub fn check_rights(&self) -> Result<String> {
        let needed =
            access::RIGHTS.iter().flat_map(|(resource, verbs)| verbs.iter().map(move |verb| (*verb, *resource)));
        let lacks = |(verb, resource)| Ok((!self.may(verb, resource)?).then(|| format!("{verb} {resource}")));
        let missing: Vec<_> = at_once(needed, lacks).into_iter().flatten_ok().collect::<Result<_>>()?;
        let cause = format!("in {} you may not {}", self.describe(), missing.join(", "));
        ensure!(missing.is_empty(), ui::hint(cause, "`hole doctor --role` prints the Role that hole needs"));
        Ok(format!("you have all that hole needs in {}", self.describe()))
    }

    fn may(&self, verb: &str, resource: &str) -> Result<bool> {
        let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
        let [namespace, verb, resource, subresource] =
            [&*self.namespace, verb, resource, part].map(|it| Some(it.to_owned()));
        let resource_attributes =
            Some(ResourceAttributes { namespace, verb, resource, subresource, ..Default::default() });
        let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
        let (reviews, review) = (Api::all(self.client()?), SelfSubjectAccessReview { spec, ..Default::default() });
        let answer = self.call("ask for your rights", reviews.create(&Default::default(), &review))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    pub fn check_admission(&self, deployment: &Deployment) -> Result<String> {
        let images =
            deployment.spec.containers.keys().map(|name| (name.clone(), Self::trial_image(deployment))).collect();
        self.create_pod(&target::pod(deployment, &Placement::new(deployment, &self.owner, images)), true)?;
        Ok("the cluster takes a sandbox's pod as it is".to_owned())
    }

    pub fn check_storage(&self, deployment: &Deployment) -> Result<String> {
        let claim: PersistentVolumeClaim = self.create(&target::claim(deployment, &self.owner), true)?;
        let class = claim.spec.and_then(|spec| spec.storage_class_name);
        let class =
            class.ok_or_else(|| ui::hint("the cluster has no default storage class", "set kubernetes.storageClass"))?;
        Ok(format!("the cluster takes a claim of the class {class}"))
    }

    /// `None` if there is no image to try it with.
    pub fn check_registry(&self, builder: &Engine, deployment: &Deployment) -> Result<Option<String>> {
        let (site, reference): (&Site, _) = (&deployment.site, Self::trial_image(deployment));
        let image = site.image(&spec::Image::default());
        if !builder.has_image(&image)? {
            return Ok(None);
        }
        builder.push(&image, &reference)?;
        let pod =
            target::trial(site, &Placement::new(deployment, &self.owner, [(GATEWAY.to_owned(), reference)].into()));
        let has_run =
            |pod: &Pod| Ok(pod.status.as_ref().filter(|it| it.phase.as_deref() == Some("Succeeded")).map(drop));
        self.for_a_while(site, &pod, |name| self.await_pod(site, name, has_run)).context("a trial pod did not run")?;
        Ok(Some("you can push there, and a node can pull".to_owned()))
    }

    fn trial_image(deployment: &Deployment) -> String {
        format!("{}/hole-{GATEWAY}:doctor", deployment.cluster.registry.iter().map(|it| &it.value).join(""))
    }
}
