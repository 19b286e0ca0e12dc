//! What each A2A operation does, whatever binding it came by.

use std::sync::Arc;

use bytes::Bytes;

use super::error::{Error, Problem};
use super::fields::Fields;
use super::stream::Events;
use super::write::Extent;
use super::{Dialect, Endpoint, Method, charged, read};
use crate::engine;
use crate::http::Budget;
use crate::protocol::Call;
use crate::store::Page;
use crate::task::{Json, Owner, Task, Writer};

pub(super) struct Operation<'a> {
    pub(super) endpoint: &'a Endpoint<'a>,
    pub(super) call: &'a Call<'a>,
    pub(super) dialect: Dialect,
    /// The label for logs and metrics.
    pub(super) protocol: &'static str,
}

pub(super) enum Reply {
    Value(Value),
    Stream(Box<Events>),
}

pub(super) struct Value {
    write: Write,
    /// Only for what can safely be asked for again.
    budget: Option<Budget>,
}

type Write = Box<dyn FnOnce(&mut Writer) + Send>;

impl Operation<'_> {
    pub(super) async fn run(&self, method: Method, params: Json) -> Result<Reply, Error> {
        let params = &Fields::new(params, "")?;
        match method {
            Method::Send | Method::Stream => self.send(method, params).await,
            // Boxed, so that a send does not carry room for all of these.
            _ => Box::pin(self.run_other(method, params)).await,
        }
    }

    async fn run_other(&self, method: Method, params: &Fields) -> Result<Reply, Error> {
        match method {
            Method::Get => Ok(self.get(params).await?.within(self.call.budget)),
            Method::List => Ok(self.list(params).await?.within(self.call.budget)),
            Method::Cancel => self.cancel(params).await,
            Method::Subscribe => self.subscribe(params).await,
            Method::SetWebhook => self.set_webhook(params).await,
            Method::GetWebhook => self.get_webhook(params).await,
            Method::ListWebhooks => self.list_webhooks(params).await,
            Method::DeleteWebhook => self.delete_webhook(params).await,
            _ => self.extended_card(),
        }
    }

    async fn send(&self, method: Method, params: &Fields) -> Result<Reply, Error> {
        let (Call { engine, service, .. }, dialect) = (self.call, self.dialect);
        let read::Sending { request, waits, history } =
            read::sending(self.call, params, dialect, self.protocol)?;
        if let Some(webhook) = &request.webhook {
            self.endpoint.webhooks.check(webhook)?;
        }
        let (service, extent) = (Arc::clone(service), Extent::history(history));
        if method == Method::Send && (waits || dialect == Dialect::Sekuire) {
            let task = engine.send(service, request).await?;
            return Ok(Reply::value(move |out| match task.answer().filter(|_| !task.listed) {
                Some(parts) => dialect.direct_answer(out, &task.context_id, parts),
                None => dialect.tagged_task(out, &task, extent),
            }));
        }
        let (task, subscription) = engine.start(service, request).await?;
        Ok(match method {
            Method::Stream => {
                Reply::Stream(Events::new(dialect, task, extent, subscription, self.call.budget))
            }
            _ => Reply::value(move |out| dialect.tagged_task(out, &task, extent)),
        })
    }

    async fn get(&self, params: &Fields) -> Result<Reply, Error> {
        let extent = Extent::history(params.count("historyLength")?);
        let task = self.call.engine.get(self.owner(), &self.task_id(params).await?).await?;
        Ok(self.task(task, extent))
    }

    async fn list(&self, params: &Fields) -> Result<Reply, Error> {
        let extent = Extent {
            history: params.count("historyLength")?,
            artifacts: params.flag("includeArtifacts")?.unwrap_or(false),
        };
        let (Page { tasks, total, next }, size) = match read::query(params, self.owner())? {
            Some(query) => (self.call.engine.list(&query).await?, query.limit),
            None => (Page { tasks: Vec::new(), total: 0, next: None }, 0),
        };
        Ok(Reply::value(move |out| {
            out.object(|page| {
                page.key("tasks").list(&tasks, |out, task| Dialect::V1.task(out, task, extent));
                page.field(
                    "nextPageToken",
                    &next.as_ref().map(read::page_token).unwrap_or_default(),
                );
                page.field("pageSize", &size).field("totalSize", &total);
            });
        }))
    }

    async fn cancel(&self, params: &Fields) -> Result<Reply, Error> {
        let (call, id) = (self.call, self.task_id(params).await?);
        let headers = call.forwarded_headers();
        match call.engine.cancel(call.service.clone(), call.caller.clone(), headers, &id).await {
            Ok(task) => Ok(self.task(task, Extent::WHOLE)),
            Err(ended @ engine::Error::Ended(_)) => {
                Err(Problem::NotCancelable.because(ended.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn subscribe(&self, params: &Fields) -> Result<Reply, Error> {
        let id = params.required("id")?;
        let (task, subscription) = self.call.engine.subscribe(self.owner(), &id).await?;
        Ok(Reply::Stream(Events::new(
            self.dialect,
            task,
            Extent::WHOLE,
            subscription,
            self.call.budget,
        )))
    }

    async fn set_webhook(&self, params: &Fields) -> Result<Reply, Error> {
        let (id, dialect, webhooks) =
            (params.required("taskId")?, self.dialect, &self.endpoint.webhooks);
        let config = match (params.get("pushNotificationConfig"), dialect) {
            (Some(config), _) => config,
            (None, Dialect::V1) => params.json.clone(),
            (None, _) => return Err(params.missing("pushNotificationConfig").into()),
        };
        let webhook = read::webhook(config, dialect)?;
        webhooks.check(&webhook)?;
        let task = self.call.engine.set_webhook(self.owner(), &id, webhook.clone()).await?;
        webhooks.added(&task, &webhook);
        Ok(Reply::value(move |out| dialect.webhook(out, &id, &webhook)))
    }

    async fn get_webhook(&self, params: &Fields) -> Result<Reply, Error> {
        let (task_key, webhook_key) = self.webhook_keys();
        let (id, dialect) = (params.required(task_key)?, self.dialect);
        let wanted = match dialect {
            Dialect::V1 => Some(params.required(webhook_key)?),
            _ => params.string(webhook_key)?,
        };
        let webhook = (self.call.engine.get(self.owner(), &id).await?.webhooks.into_iter())
            .find(|webhook| wanted.as_ref().is_none_or(|wanted| *wanted == webhook.id))
            .ok_or_else(|| Problem::TaskNotFound.because("push notification config not found"))?;
        Ok(Reply::value(move |out| dialect.webhook(out, &id, &webhook)))
    }

    /// A task has few webhooks, so they are always one page.
    async fn list_webhooks(&self, params: &Fields) -> Result<Reply, Error> {
        let (id, dialect) = (params.required(self.webhook_keys().0)?, self.dialect);
        let webhooks = self.call.engine.get(self.owner(), &id).await?.webhooks;
        let list = move |out: &mut Writer| {
            out.list(&webhooks, |out, webhook| dialect.webhook(out, &id, webhook));
        };
        Ok(Reply::value(move |out| match dialect {
            Dialect::V1 => out.object(|page| list(page.field("nextPageToken", "").key("configs"))),
            _ => list(out),
        }))
    }

    async fn delete_webhook(&self, params: &Fields) -> Result<Reply, Error> {
        let (task_key, webhook_key) = self.webhook_keys();
        let (id, webhook) = (params.required(task_key)?, params.required(webhook_key)?);
        self.call.engine.remove_webhook(self.owner(), &id, &webhook).await?;
        self.endpoint.webhooks.removed(&id, &webhook);
        let nothing: &[u8] = if self.dialect == Dialect::V1 { b"{}" } else { b"null" };
        Ok(Reply::value(|out| out.raw(nothing)))
    }

    fn extended_card(&self) -> Result<Reply, Error> {
        let card = &self.endpoint.card;
        if !card.has_extended {
            return Err(Problem::Unsupported.because("this agent has no extended card"));
        }
        let card = card.render(self.call.head, self.dialect, Some(&self.call.caller));
        Ok(Reply::value(move |out| out.serialize(&card)))
    }

    async fn task_id(&self, params: &Fields) -> Result<String, Error> {
        if self.dialect != Dialect::Sekuire {
            return Ok(params.required("id")?);
        }
        let name = read::alias(params)?.ok_or_else(|| params.missing("taskId"))?;
        Ok(self.call.engine.resolve(self.owner(), &name).await?.unwrap_or(name))
    }

    /// The parameters that name a task and one of its webhooks.
    fn webhook_keys(&self) -> (&'static str, &'static str) {
        match self.dialect {
            Dialect::V1 => ("taskId", "id"),
            Dialect::V03 | Dialect::Sekuire => ("id", "pushNotificationConfigId"),
        }
    }

    fn task(&self, task: Task, extent: Extent) -> Reply {
        let dialect = self.dialect;
        Reply::value(move |out| dialect.task(out, &task, extent))
    }

    fn owner(&self) -> Owner {
        self.call.caller.owner
    }
}

impl Reply {
    fn value(write: impl FnOnce(&mut Writer) + Send + 'static) -> Self {
        Self::Value(Value { write: Box::new(write), budget: None })
    }

    fn within(self, budget: &Budget) -> Self {
        match self {
            Self::Value(value) => Self::Value(Value { budget: Some(budget.clone()), ..value }),
            stream => stream,
        }
    }
}

impl Value {
    /// `wrap` puts the binding's own framing around the value.
    pub(super) fn render(self, wrap: impl FnOnce(&mut Writer, Write)) -> Result<Vec<Bytes>, Error> {
        let mut out = Writer::default();
        wrap(&mut out, self.write);
        match &self.budget {
            Some(budget) => Ok(charged(budget, out)?),
            None => Ok(out.into_pieces()),
        }
    }
}
