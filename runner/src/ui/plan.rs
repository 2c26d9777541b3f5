pub fn changes(_diff: &hole_compiler::diff::Diff) -> String {
    String::new()
}
