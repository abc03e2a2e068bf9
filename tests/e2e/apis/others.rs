//! Mcp and WebSubApi.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_mcp_server_is_reached_at_its_own_path() {
    let (rig, _backend, _envoy) = serve(
        "
        Mcp tools:
          context: /tools
          specVersion: '2025-11-25'
          upstream: {url: URL/rpc, auth: {type: header, header: x-token, value: inner}}
          policies: [{name: basic-auth, params: {username: ann, password: x}}]
          tools: [{name: add, description: Adds, inputSchema: '{}'}]
        Mcp hosted: {vhost: mcp.test, upstream: {url: URL}}",
    )
    .await;
    let call = |path, method| rig.get(path).method(method).basic("ann", "x");
    let reply = call("/tools/mcp", "POST").send().await;
    assert_eq!(
        (&reply.seen["path"], reply.seen_header("x-token")),
        (&"/rpc".into(), Some("inner"))
    );
    let requests = [
        (call("/tools/mcp", "DELETE"), "/rpc"),
        (rig.get("/tools/mcp"), "401"),
        (call("/tools/mcp", "OPTIONS"), "404"),
        (call("/tools/other", "GET"), "404"),
        (
            call("/tools/.well-known/oauth-protected-resource", "GET"),
            "/rpc/.well-known/oauth-protected-resource",
        ),
        (rig.get("/mcp").host("mcp.test"), "/"),
        (rig.get("/mcp"), "404"),
    ];
    for (request, seen) in requests {
        assert_eq!(path(request).await, seen);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_websub_api_guards_the_way_to_the_hub() {
    let guard = |user| {
        format!("{{policies: [{{name: basic-auth, params: {{username: {user}, password: x}}}}]}}")
    };
    let (rig, _backend, _envoy) = serve(&format!("
        GatewayParameters apis: {{apis: {{webSubHub: URL}}}}
        Gateway gw:
          infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: apis}}}}
          listeners: [{{name: http, protocol: HTTP, port: $http}}]
        Gateway bare: {{listeners: [{{name: http, protocol: HTTP, port: $bare}}]}}
        WebSubApi news:
          context: /news
          allChannels: {{on_subscription: {reader}}}
          channels: {{open: {{}}, closed: {{on_message_received: {writer}}}}}
        WebSubApi mixed: {{context: /mixed/$version, channels: {{a: {{on_subscription: {reader}}}, b: {{}}}}}}
        WebSubApi hubless: {{context: /hubless, parentRefs: [name: bare]}}", reader = guard("reader"), writer = guard("writer"))).await;
    let post = |path| rig.get(path).body("hub.mode=subscribe");
    let requests = [
        (post("/news/v2/hub").basic("reader", "x"), "/news/v2/hub"),
        (post("/news/v2/hub"), "401"),
        (rig.get("/news/v2/hub"), "404"),
        (post("/news/v2/webhook-receiver?topic=open"), "/news/v2/webhook-receiver?topic=open"),
        (post("/news/v2/webhook-receiver?topic=closed"), "401"),
        (
            post("/news/v2/webhook-receiver?%74opic=closed&topic=open&topic=closed"),
            "/news/v2/webhook-receiver?topic=open",
        ),
        (post("/news/v2/webhook-receiver?topic=%63losed"), "404"),
        (
            post("/news/v2/webhook-receiver?topic=closed").basic("writer", "x"),
            "/news/v2/webhook-receiver?topic=closed",
        ),
        (post("/mixed/v2/hub"), "500"),
    ];
    for (request, seen) in requests {
        assert_eq!(path(request).await, seen);
    }
    assert!(
        rig.status().object("WebSubApi hubless").message("Accepted").contains("apis.webSubHub")
    );
}
