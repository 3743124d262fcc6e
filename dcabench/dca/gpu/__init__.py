"""DCA on a GPU. Many pieces advance in step, and the host never waits inside the mention loop."""
