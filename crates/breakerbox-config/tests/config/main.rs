//! Files in, settings and problems out.

mod adaptive;
mod environment;
mod files;
mod fuzz;

mod hystrix;
mod imports;
mod limit_edges;
mod limits;
mod manual;
mod native;
mod placeholders;
mod policies;
mod resilience4j;
mod support;
mod syntax;
mod traces;
