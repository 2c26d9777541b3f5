//! The lab's cluster, as far as it concerns one user: a namespace of their own, with only the Role that hole prints.

use std::fs;

use serde_json::Value;

use super::{Output, Run, User, lab};

pub struct Cluster<'a> {
    pub(super) user: &'a User,
}

impl Cluster<'_> {
    pub fn namespace(&self) -> &str {
        self.user.dir.file_name().unwrap().to_str().unwrap()
    }

    /// `kubectl` as the cluster's administrator, in this namespace.
    pub fn admin(&self, words: &str) -> Run {
        let kubectl = Run::new(format!("{}/kubectl", lab::variable("LAB_BIN")));
        let place = ["--kubeconfig", &lab::variable("LAB_ADMIN_KUBECONFIG"), "--namespace", self.namespace()];
        kubectl.args(place).args(shlex::split(words).unwrap())
    }

    /// Gives the path of the user's kubeconfig.
    pub(super) fn set_up(&self) -> std::path::PathBuf {
        let (name, role) = (self.namespace(), self.user.hole("doctor --role").success().stdout);
        let objects = format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n---\n\
             {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default}}}}\n---\n{role}---\n\
             {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: hole}},\n\
               roleRef: {{kind: Role, name: hole}}, subjects: [{{kind: User, name: {}}}]}}",
            lab::variable("LAB_USER")
        );
        self.admin("apply --server-side --filename -").stdin(format!("# YAML\n{objects}")).run().success();
        let config = fs::read_to_string(lab::variable("KUBECONFIG")).unwrap();
        let own = config.replace(&format!("namespace: {}", lab::variable("LAB_USER")), &format!("namespace: {name}"));
        self.user.write(self.user.dir.join("kubeconfig"), own)
    }

    /// Pods and claims, but for those that are being removed.
    pub fn objects(&self) -> Vec<Value> {
        let mut all = self.admin("get pods,persistentvolumeclaims --output json").run().success().json();
        let all = all["items"].as_array_mut().unwrap().drain(..);
        all.filter(|it| it["metadata"]["deletionTimestamp"].is_null()).collect()
    }

    #[track_caller]
    pub fn pod(&self, sandbox: &str) -> Value {
        let words = format!("get pods --output json --selector hole.instance={sandbox},hole.role=sandbox");
        self.admin(&words).run().success().json()["items"][0].clone()
    }

    /// A shell script as root in a container of a sandbox.
    pub fn exec(&self, sandbox: &str, container: &str, script: &str) -> Output {
        let pod = self.pod(sandbox)["metadata"]["name"].take();
        self.admin(&format!("exec {pod} --container {container} -- sh -c")).arg(script).run()
    }

    /// Whether the cluster has ever stored this text.
    pub fn has_stored(text: &str) -> bool {
        Run::new("grep").args(["-rqF", text, &lab::variable("LAB_ETCD")]).run().succeeded()
    }

    pub fn node() -> String {
        lab::variable("LAB_NODE")
    }

    pub fn registry() -> String {
        format!("{}/tests", lab::variable("LAB_REGISTRY"))
    }

    pub(super) fn remove_all(&self) {
        self.admin(&format!("delete namespace {} --wait=false", self.namespace())).run();
    }
}
