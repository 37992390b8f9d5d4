/* Linked with the workload into a library, it uses CUDA while the dynamic loader holds its lock. */
int main(int count, char **words);

__attribute__((constructor)) static void work(void) { main(2, (char *[]){"workload", "gpu 0 mix 5 check", 0}); }
