"""Finding a project's mistakes without writing anything."""
