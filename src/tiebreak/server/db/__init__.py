"""The database: transactions, the two dialects, migrations, and what keeps its files safe."""
