use hole_compiler::settings::{self, EnvFile, limits};

use crate::support::project_file;

fn read(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let variables = settings::parse_env_file(&project_file(text)).map_err(|errors| errors.to_string())?;
    Ok(variables.into_iter().map(|(name, value)| (name.to_string(), value)).collect())
}

#[test]
fn values_are_those_of_compose_with_nothing_expanded() {
    for (written, value) in [
        (r#"A="one\ntwo""#, "one\ntwo"),
        (r#"A="say \"hi\"" # note"#, r#"say "hi""#),
        (r#"A="\t\r\\n\$B\a\0101""#, "\t\r\\n$B\x07A"),
        (r#"A="C:\Users\müller\0day\\""#, r"C:\Users\müller\0day\"),
        ("A=\"one\n# two\n\nB=3\"", "one\n# two\n\nB=3"),
        (r"A='C:\new\\it\'s'", r"C:\new\\it's"),
        ("A='one\n\"two\"'", "one\n\"two\""),
        (r"A=C:\new\", r"C:\new\"),
        (r#"A=it's "a#b"  # note"#, r#"it's "a#b""#),
        ("A=#fff", "#fff"),
        ("A= # note", ""),
        ("A=$B ${C:-d} $$", "$B ${C:-d} $$"),
        (r#"A="$B""#, "$B"),
        ("  export\tA = b=c ", "b=c"),
        ("A: http://b:1", "http://b:1"),
    ] {
        let expected = [("A", Some(value)), ("export", Some("")), ("ALONE", None)];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.map(str::to_owned)));
        let text = format!("\u{feff}# it's=\"a note\n{written}\n\nexport=\nALONE");
        for end in ["\n", "\r\n", "\r"] {
            assert_eq!(read(&text.replace('\n', end)).unwrap(), expected, "{written}");
        }
    }
}

#[test]
fn an_error_names_the_line_and_the_cause_and_quotes_nothing() {
    for (written, cause) in [
        ("A=\"canary\nB=2", "not closed"),
        ("A='canary\\'\nB='2'", "not closed"),
        (r#"A="can"canary"#, "text follows"),
        ("canary/2", "variable's name"),
        ("a canary", "does not set"),
        ("=canary", "does not set"),
        (r#"A="canary\0000""#, "NUL"),
    ] {
        let shown = read(&format!("FIRST='one\ntwo'\n{written}\n")).unwrap_err();
        assert!(shown.contains("settings.json:3") && shown.contains(cause) && !shown.contains("canary"), "{shown}");
    }
}

#[test]
fn entries_have_a_limit() {
    assert_eq!(read(&"A=1\n#\n".repeat(limits::ENTRIES)).unwrap().len(), limits::ENTRIES);
    assert!(read(&"A=1\n".repeat(300_000)).unwrap_err().contains("the limit of 50000"));
    let sized = |length| read(&format!("A=\"{}\"", "x".repeat(length)));
    assert!(sized(limits::VARIABLE_SIZE - 3).is_ok());
    assert!(sized(limits::VARIABLE_SIZE - 2).unwrap_err().contains("the limit of 128 KiB"));
}

#[test]
fn a_file_or_a_link_that_an_agent_can_write_brings_in_nothing_of_the_hosts() {
    for (real, link, text, refusal) in [
        ("/app/.env", None, "A=1", None),
        ("/home/.env", None, "A", None),
        ("/home/.env", Some("/home/link"), "A", None),
        ("/app/.env", None, "A", Some("asks for your own $A")),
        ("/home/.env", Some("/app/link"), "A=1", Some("a link that an agent can set")),
    ] {
        let links = Vec::from_iter(link.map(Into::into));
        let file = EnvFile {
            by: "--env-file",
            named: ".env".as_ref(),
            real: real.as_ref(),
            links: &links,
            bytes: text.as_bytes(),
        };
        match (file.variables("/app".as_ref()), refusal) {
            (Ok((variables, _)), None) => assert_eq!(variables.len(), 1),
            (Err(error), Some(words)) => assert!(error.to_string().contains(words), "{error}"),
            (other, _) => panic!("{text} in {real} through {link:?}: {other:?}"),
        }
    }
}
