"""The run store on SQLite and PostgreSQL. `RunStore` says what each method promises."""
