//! Makes the manual's code samples doctests.

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        $(
            #[doc = include_str!(concat!("../../", $path))]
            mod $module {}
        )*

        #[test]
        fn every_page_is_listed() {
            for page in std::fs::read_dir("../docs").unwrap() {
                let path = format!("docs/{}", page.unwrap().file_name().display());
                // `agent-durable` compiles its own page, so that this package need not build it.
                let listed = ["docs/durable.md", $($path),*];
                assert!(listed.contains(&path.as_str()), "add {path} to this list");
            }
        }
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    audit: "docs/audit.md",
    calls: "docs/calls.md",
    coding_agent: "docs/coding-agent.md",
    commands: "docs/commands.md",
    containers: "docs/containers.md",
    conversations: "docs/conversations.md",
    editors: "docs/editors.md",
    embedding: "docs/embedding.md",
    events: "docs/events.md",
    images: "docs/images.md",
    the_loop: "docs/loop.md",
    mcp: "docs/mcp.md",
    mcp_servers: "docs/mcp-servers.md",
    mcp_oauth: "docs/mcp-oauth.md",
    missions: "docs/missions.md",
    network: "docs/network.md",
    permissions: "docs/permissions.md",
    performance: "docs/performance.md",
    providers: "docs/providers.md",
    clouds: "docs/clouds.md",
    rewind: "docs/rewind.md",
    security: "docs/security.md",
    serving_mcp: "docs/serving-mcp.md",
    storage: "docs/storage.md",
    subagents: "docs/subagents.md",
    tools: "docs/tools.md",
}
