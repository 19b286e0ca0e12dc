use std::process::Command;

use crate::support::Launch;

#[tokio::test]
async fn the_help_of_every_command_has_an_example() {
    let launch = Launch::empty();
    let help = launch.output(&["--help"]).await.stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run") && commands.contains(&"schema"), "{help}");
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = launch.output(&[command, "--help"]).await.stdout;
        let (_, examples) = help.split_once("\nExample").unwrap_or_default();
        assert!(examples.contains(&format!("a2a-sidecar {command}")), "{help}");
    }
}

#[tokio::test]
async fn bash_completes_commands_flags_and_presets() {
    let script = Launch::empty().output(&["completions", "bash"]).await.stdout;
    let complete = |words: &[&str]| {
        let ask = r#"COMP_WORDS=(a2a-sidecar "$@"); COMP_CWORD=$#
            read -r _ handler _ < <(complete -p a2a-sidecar | grep -o -- '-F .*')
            "$handler" a2a-sidecar "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}""#;
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("complete.bash");
        std::fs::write(&file, format!("{script}\n{ask}")).unwrap();
        let output = Command::new("bash").arg(file).args(words).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    assert_eq!(complete(&["sche"]), "schema");
    assert_eq!(complete(&["run", "--lis"]), "--listen");
    assert_eq!(complete(&["run", "--preset", "oll"]), "ollama");
}

#[tokio::test]
async fn other_shells_get_a_script() {
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        let output = Launch::empty().output(&["completions", shell]).await;
        assert!(output.code == Some(0) && output.stdout.contains("listen"), "{shell}");
    }
}
