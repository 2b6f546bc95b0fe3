//! `selkie mcp serve`: capabilities as MCP tools, and skills as MCP prompts.

use std::rc::Rc;

use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{App, Outcome};
use crate::agent::{Agent, Dispatch};
use crate::capability::{Caller, Reader, Tool};
use crate::error::{Context, Error, Result, fail};
use crate::lua::Host;

enum Request {
    Tools,
    Call(String, Value),
    Prompts,
    Prompt(String),
}

/// rmcp's handlers run on the I/O thread, so they pass each request to the thread that has Lua.
struct Server(mpsc::UnboundedSender<(Request, oneshot::Sender<Result<Value>>)>);

type Answer<T> = Result<T, ErrorData>;

pub fn serve(app: &App, names: &[String]) -> Outcome {
    let host = &app.selkie.host;
    app.block_on(async {
        let tools: Rc<[_]> = offered(&host.agent, names).await?.into();
        if !names.is_empty() {
            host.agent.dispatcher.lookup.offered.get_or_init(|| tools.to_vec());
        }
        let (sender, mut requests) = mpsc::unbounded_channel();
        let service = Server(sender).serve(rmcp::transport::stdio()).await.context("the MCP client")?;
        let answering = async {
            while let Some((request, mut reply)) = requests.recv().await {
                let (owner, tools) = (host.clone(), tools.clone());
                host.system.executor.spawn(async move {
                    tokio::select! {
                        answer = answer(&owner, &tools, request) => drop(reply.send(answer)),
                        () = reply.closed() => {}
                    }
                });
            }
        };
        futures_lite::future::or(async { drop(service.waiting().await) }, answering).await;
        Ok(0)
    })
}

async fn offered(agent: &Agent, names: &[String]) -> Result<Vec<Rc<Tool>>> {
    let (capabilities, mut tools) = (agent.registry.capabilities(), Vec::new());
    for name in names {
        let Some(capability) = capabilities.get(name) else { fail!("there is no capability named {name:?}") };
        tools.extend(capability.tools().await?.iter().cloned());
    }
    Ok(if names.is_empty() { capabilities.known().collect() } else { tools })
}

async fn answer(host: &Host, tools: &[Rc<Tool>], request: Request) -> Result<Value> {
    let library = host.agent.registry.library();
    Ok(match request {
        Request::Tools => {
            let describe = |tool: &Rc<Tool>| {
                let (spec, hints) =
                    (&tool.declared.spec, json!({ "readOnlyHint": tool.declared.effects.only_reads() }));
                json!({ "name": spec.name, "description": spec.description, "inputSchema": spec.parameters, "annotations": hints })
            };
            tools.iter().map(describe).collect()
        }
        Request::Call(name, _) if tools.iter().all(|tool| tool.name() != name) => {
            fail!("unknown tool {name:?}")
        }
        Request::Call(name, args) => {
            let mut request = Dispatch::new(name, args, None, Caller::Script);
            request.origin.reader = Reader::ANY_MODEL;
            let result = host.agent.dispatcher.dispatch(request).await.result;
            let images = result
                .images
                .iter()
                .map(|image| json!({ "type": "image", "data": image.data, "mimeType": image.media_type }));
            let content: Value =
                [json!({ "type": "text", "text": result.text() })].into_iter().chain(images).collect();
            json!({ "resultType": "complete", "content": content, "isError": !result.success })
        }
        Request::Prompts => library
            .skills
            .values()
            .map(|skill| json!({ "name": skill.name, "description": skill.description }))
            .collect(),
        Request::Prompt(name) => {
            let skill = library.get(&name)?;
            let content = json!({ "type": "text", "text": skill.activation_text(&host.system.folders)? });
            json!({ "resultType": "complete", "description": skill.description, "messages": [{ "role": "user", "content": content }] })
        }
    })
}

impl Server {
    async fn ask<T: DeserializeOwned>(
        &self,
        request: Request,
        context: RequestContext<RoleServer>,
    ) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((request, reply));
        let answer = context
            .ct
            .run_until_cancelled(answer)
            .await
            .and_then(Result::ok)
            .unwrap_or(Err(Error::Interrupted));
        let typed = answer.and_then(|answer| serde_json::from_value(answer).context("the answer"));
        typed.map_err(|error| ErrorData::invalid_params(error.to_string(), None))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::default();
        info.capabilities = ServerCapabilities::builder().enable_tools().enable_prompts().build();
        info.server_info = Implementation::new("selkie", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Answer<ListToolsResult> {
        self.ask(Request::Tools, context).await.map(ListToolsResult::with_all_items)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Answer<CallToolResponse> {
        let request = Request::Call(call.name.into(), call.arguments.unwrap_or_default().into());
        self.ask::<CallToolResult>(request, context).await.map(Into::into)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Answer<ListPromptsResult> {
        self.ask(Request::Prompts, context).await.map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Answer<GetPromptResponse> {
        self.ask::<GetPromptResult>(Request::Prompt(prompt.name), context).await.map(Into::into)
    }
}
