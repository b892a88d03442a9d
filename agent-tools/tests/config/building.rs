use agent_core::Toolbox;
use agent_tools::config::{ToolsError, Warning};

use crate::*;

#[test]
fn no_tools_means_text_only() {
    for text in ["", "enabled = []"] {
        let tools = parse(text).builder(&project().1).build().unwrap();
        assert!(tools.warnings().is_empty());
        assert!(Toolbox::new().with_tools(tools).unwrap().specs().is_empty());
    }
}

#[test]
fn each_unknown_name_is_one_warning() {
    let tools = ToolsConfig::new(["reed", "", "reed"])
        .builder(&project().1)
        .build()
        .unwrap();
    assert_eq!(
        tools.warnings(),
        ["reed", ""].map(|name| Warning::UnknownTool(name.into()))
    );
    let warning = tools.warnings()[0].to_string();
    assert!(
        warning.contains("\"reed\"") && warning.contains("read_file"),
        "{warning}"
    );
    assert_eq!(tools.into_iter().count(), 0);
}

#[test]
fn a_tool_is_refused_exactly_when_its_feature_is_off() {
    for (name, feature, on) in [
        ("read", "`files`", cfg!(feature = "files")),
        ("webfetch", "`fetch`", cfg!(feature = "fetch")),
        ("bash", "`command`", cfg!(feature = "command")),
    ] {
        match ToolsConfig::new([name]).builder(&project().1).build() {
            Err(error @ ToolsError::FeatureOff { .. }) => {
                assert!(!on && error.to_string().contains(feature))
            }
            other => assert!(on, "{other:?}"),
        }
    }
}

#[cfg(feature = "files")]
mod files {
    use agent_core::message::ToolCall;
    use agent_tools::files::FileTools;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_file_tool_can_be_enabled_in_any_order() {
        let (_dir, jail) = project();
        let specs: Vec<_> = FileTools::new(jail.clone())
            .all()
            .iter()
            .rev()
            .map(|tool| tool.spec())
            .collect();
        let tools = ToolsConfig::new(specs.iter().map(|spec| &spec.name))
            .builder(&jail)
            .build()
            .unwrap();
        assert_eq!(Toolbox::new().with_tools(tools).unwrap().specs(), specs);
    }

    #[tokio::test]
    async fn they_obey_their_limits_and_can_be_rolled_back() {
        let (dir, jail) = project();
        let tools = parse("enabled = ['read', 'write']\nfiles.read_lines = 1")
            .builder(&jail)
            .build()
            .unwrap();
        let files = tools.files().clone();
        let checkpoint = tools.files().checkpoint();
        let toolbox = Toolbox::new().with_tools(tools).unwrap();

        toolbox
            .call(&ToolCall::new(
                "write_file",
                json!({"path": "a", "content": "first\nsecond\n"}),
            ))
            .await;
        let page = toolbox
            .call(&ToolCall::new("read_file", json!({"path": "a"})))
            .await;
        assert!(
            page.text().contains("first") && !page.text().contains("second"),
            "{page:?}"
        );
        files.rollback(&checkpoint).await.unwrap();
        assert!(!dir.path().join("a").exists());
    }
}

#[cfg(feature = "fetch")]
mod fetch {
    use agent_core::message::ToolCall;
    use agent_jail::net::NetPolicy;
    use serde_json::json;
    use test_support::{Response, Server};

    use super::*;

    #[tokio::test]
    async fn it_reaches_only_what_the_host_admits() {
        let server = Server::queue([Response::text("hello")]);
        let (_dir, jail) = project();
        let config = parse("enabled = ['webfetch']\nfetch.timeout_ms = 120000");
        let call = ToolCall::new("web_fetch", json!({"url": server.url("/")}));

        let toolbox = Toolbox::new()
            .with_tools(config.builder(&jail).build().unwrap())
            .unwrap();
        assert_eq!(
            toolbox.call(&call).await.error().unwrap().as_str(),
            "blocked_loopback"
        );

        let policy = NetPolicy::default().exempt_range(server.addr().ip().into());
        let toolbox = Toolbox::new()
            .with_tools(config.builder(&jail).net(policy).build().unwrap())
            .unwrap();
        assert!(toolbox.call(&call).await.text().ends_with("hello"));
    }

    #[test]
    fn a_setting_that_cannot_work_is_named() {
        let config = parse("enabled = ['webfetch']\nfetch.timeout_ms = 0");
        assert!(
            config
                .builder(&project().1)
                .build()
                .unwrap_err()
                .to_string()
                .contains("timeout_ms")
        );
    }
}

#[cfg(feature = "command")]
mod command {
    use agent_core::message::ToolCall;
    use agent_jail::process::Sandbox;
    use serde_json::json;

    use super::*;

    #[test]
    fn no_program_runs_without_a_sandbox() {
        assert!(!ToolsConfig::new(["read", "webfetch"]).needs_sandbox());
        for config in ["bash", "run_shell"].map(|name| ToolsConfig::new([name])) {
            assert!(config.needs_sandbox());
            assert!(matches!(
                config.builder(&project().1).build(),
                Err(ToolsError::NoSandbox { .. })
            ));
        }
    }

    #[tokio::test]
    #[ignore = "needs Landlock, bash and echo"]
    async fn bash_runs_only_listed_programs_and_the_shell_needs_its_own_name() {
        let (_dir, jail) = project();
        let sandbox = Sandbox::builder(&jail).accept_baseline().build().unwrap();
        let toolbox = |text| {
            Toolbox::new()
                .with_tools(
                    parse(text)
                        .builder(&jail)
                        .sandbox(&sandbox)
                        .build()
                        .unwrap(),
                )
                .unwrap()
        };
        let argv = |[command, arg]: [&str; 2]| {
            ToolCall::new("run_command", json!({"command": command, "args": [arg]}))
        };
        let script = ToolCall::new("run_shell", json!({"command": "echo $((6 * 7))"}));

        let listed = toolbox("enabled = ['bash']\ncommand.allowed = ['echo']");
        assert_eq!(
            listed.call(&argv(["echo", "hello"])).await.exit_code(),
            Some(0)
        );
        assert!(listed.call(&argv(["ls", "."])).await.error().is_some());
        assert_eq!(
            listed.call(&script).await.error().unwrap().as_str(),
            "unknown_tool"
        );
        assert!(
            toolbox("enabled = ['run_shell']")
                .call(&script)
                .await
                .text()
                .contains("42")
        );
    }
}
